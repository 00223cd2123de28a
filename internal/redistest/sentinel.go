package redistest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/redis/go-redis/v9"
)

// MasterName is the name under which a Sentinel knows its primary.
const MasterName = "main"

// Sentinel is a primary, a replica, and one sentinel that gives the primary
// up after a second of silence.
type Sentinel struct {
	Addr    string    // the sentinel's
	Servers []*Server // both data servers, the first primary first

	t     TB
	admin *redis.SentinelClient
}

// StartSentinel returns once a failover is possible. The arguments go to
// both data servers.
func StartSentinel(t TB, args ...string) *Sentinel {
	t.Helper()
	primary := Start(t, args...)
	replica := primary.Replica(args...)
	watcher := start(t, nil, func(s *Server) []string {
		file := filepath.Join(s.dir, "sentinel.conf")
		must(t, os.WriteFile(file, fmt.Appendf(nil, `
sentinel monitor %[1]s %[2]s %[3]s 1
sentinel down-after-milliseconds %[1]s 1000
sentinel failover-timeout %[1]s 3000
`, MasterName, host, port(primary.Addr)), 0o600))
		return []string{file, "--sentinel", "--bind", host, "--port", port(s.Addr)}
	})
	s := &Sentinel{
		Addr:    watcher.Addr,
		Servers: []*Server{primary, replica},
		t:       t,
		admin:   redis.NewSentinelClient(&redis.Options{Addr: watcher.Addr}),
	}
	t.Cleanup(func() { _ = s.admin.Close() })
	s.awaitReplica()
	return s
}

func (s *Sentinel) awaitReplica() {
	s.t.Helper()
	await(s.t, "the sentinel to see a healthy replica", func() bool {
		replicas := s.admin.Replicas(context.Background(), MasterName).Val()
		return len(replicas) == 1 && replicas[0]["flags"] == "slave" && replicas[0]["master-link-status"] == "ok"
	})
}

// Client returns a new failover client, which is closed at cleanup.
func (s *Sentinel) Client(changes ...func(*redis.FailoverOptions)) *redis.Client {
	opt := &redis.FailoverOptions{MasterName: MasterName, SentinelAddrs: []string{s.Addr}}
	c := redis.NewFailoverClient(configure(opt, changes))
	s.t.Cleanup(func() { _ = c.Close() })
	return c
}

// Primary returns the server that the sentinel now names as the primary.
func (s *Sentinel) Primary() *Server {
	s.t.Helper()
	addr, err := s.admin.GetMasterAddrByName(context.Background(), MasterName).Result()
	must(s.t, err)
	return byAddr(s.Servers, strings.Join(addr, ":"))
}

// Replica returns the other server.
func (s *Sentinel) Replica() *Server {
	s.t.Helper()
	if s.Primary() == s.Servers[0] {
		return s.Servers[1]
	}
	return s.Servers[0]
}

// KillPrimary kills the primary, waits until the replica has taken over, and
// returns the dead server.
func (s *Sentinel) KillPrimary() (old *Server) {
	s.t.Helper()
	old = s.Primary()
	old.Kill()
	s.awaitSwitch(old, func() {})
	return old
}

// Failover has the sentinel promote the replica, and returns the old primary.
// That one goes on taking writes until Rejoin, or until the sentinel demotes
// it some ten seconds later.
func (s *Sentinel) Failover() (old *Server) {
	s.t.Helper()
	old = s.Primary()
	s.awaitSwitch(old, func() { s.admin.Failover(context.Background(), MasterName) })
	return old
}

// awaitSwitch calls ask whenever no failover is under way, since the
// sentinel may refuse or abandon one.
func (s *Sentinel) awaitSwitch(old *Server, ask func()) {
	s.t.Helper()
	await(s.t, "the sentinel to fail over", func() bool {
		state, err := s.admin.Master(context.Background(), MasterName).Result()
		if err != nil || strings.Contains(state["flags"], "failover_in_progress") {
			return false
		}
		if state["port"] != port(old.Addr) {
			return true
		}
		ask()
		return false
	})
}

// Rejoin brings an old primary back as the replica, restarting it if need be,
// and returns once another failover is possible.
func (s *Sentinel) Rejoin(old *Server) {
	s.t.Helper()
	primary := s.Primary()
	if !old.Running() {
		old.restart("--replicaof", host, port(primary.Addr))
	}
	old.Follow(primary)
	// Like the sentinel when it demotes a server. That also makes the sentinel
	// reconnect and look at the server at once.
	old.do("client", "kill", "type", "normal")
	old.do("client", "kill", "type", "pubsub")
	s.awaitReplica()
}
