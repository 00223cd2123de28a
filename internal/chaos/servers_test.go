package chaos_test

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/internal/redistest"
)

type layout int

const (
	single layout = iota
	sentinel
	cluster
)

// servers are a run's Redis. They fail over only when the schedule says so: a
// failover set off by a busy machine would lose writes unknown to the checker.
type servers struct {
	t         *testing.T
	all       []*redistest.Server
	entrances []string // what a client is given
	admins    map[*redistest.Server]*redis.Client

	sentinel *redistest.Sentinel
	watcher  *redis.SentinelClient
	cluster  *redistest.Cluster
}

func startServers(t *testing.T, l layout) *servers {
	s := &servers{t: t, admins: map[*redistest.Server]*redis.Client{}}
	switch l {
	case single:
		s.all = []*redistest.Server{redistest.Start(t)}
		s.entrances = s.addrs()
	case sentinel:
		s.sentinel = redistest.StartSentinel(t)
		s.all, s.entrances = s.sentinel.Servers, []string{s.sentinel.Addr}
		s.watcher = redis.NewSentinelClient(&redis.Options{Addr: s.sentinel.Addr})
		t.Cleanup(func() { _ = s.watcher.Close() })
		s.giveUpAfter(never)
	case cluster:
		s.cluster = redistest.StartClusterWithReplicas(t, "--cluster-replica-no-failover", "yes")
		s.all, s.entrances = s.cluster.Servers, s.cluster.Addrs()
	}
	for _, server := range s.all {
		s.admins[server] = server.Client()
	}
	return s
}

const never = "600000"

func (s *servers) giveUpAfter(milliseconds string) {
	must(s.t, s.watcher.Set(context.Background(), redistest.MasterName, "down-after-milliseconds", milliseconds).Err())
}

func (s *servers) addrs() (addrs []string) {
	for _, server := range s.all {
		addrs = append(addrs, server.Addr)
	}
	return addrs
}

func (s *servers) do(server *redistest.Server, args ...any) {
	s.t.Helper()
	must(s.t, s.admins[server].Do(context.Background(), args...).Err())
}

// primary returns the server that holds key.
func (s *servers) primary(key string) *redistest.Server {
	switch {
	case s.sentinel != nil:
		return s.sentinel.Primary()
	case s.cluster != nil:
		return s.cluster.Owner(key)
	default:
		return s.all[0]
	}
}

func (s *servers) replica(key string) *redistest.Server {
	if s.sentinel != nil {
		return s.sentinel.Replica()
	}
	return s.cluster.Replica(key)
}

// detach stops replication once the replica has all that was written so far.
// What the primary acknowledges from then on will die with it.
func (s *servers) detach(primary, replica *redistest.Server) {
	offset := number(primary.Info("master_repl_offset"))
	redistest.Eventually(s.t, func() bool {
		return replica.Info("master_link_status") == "up" && number(replica.Info("slave_repl_offset")) >= offset
	})
	s.do(replica, "config", "set", "masterauth", "wrong") // so that it cannot connect again
	s.do(primary, "client", "kill", "type", "replica")
}

// replace has heir take over from old, which is dead, and brings old back as
// its replica.
func (s *servers) replace(old, heir *redistest.Server) {
	if s.sentinel != nil {
		s.giveUpAfter("1000")
		redistest.Eventually(s.t, func() bool { return s.sentinel.Primary() == heir })
		s.giveUpAfter(never)
		s.do(heir, "config", "set", "masterauth", "")
		s.sentinel.Rejoin(old)
		return
	}
	s.do(heir, "config", "set", "cluster-replica-no-failover", "no")
	redistest.Eventually(s.t, func() bool { return heir.Info("role") == "master" })
	s.do(heir, "config", "set", "cluster-replica-no-failover", "yes", "masterauth", "")
	s.cluster.Rejoin(old)
}
