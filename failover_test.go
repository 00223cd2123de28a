package tenantcache_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// detach lets a replica catch up, and then keeps it from its primary until
// reattach is called.
func detach(t *testing.T, replica, primary *redistest.Server) (reattach func()) {
	t.Helper()
	ctx, from, to := t.Context(), primary.Client(), replica.Client()
	fixture.Must(t, errOf(from.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.Publish(ctx, "replicated", "")
		return p.Do(ctx, "wait", 1, 0).Err()
	})))
	fixture.Must(t, to.ConfigSet(ctx, "masterauth", "wrong").Err())
	fixture.Must(t, from.ClientKillByFilter(ctx, "type", "replica").Err())
	return func() { fixture.Must(t, to.ConfigSet(ctx, "masterauth", "").Err()) }
}

// loseAnInvalidation revokes "admin" on a primary whose replica never learns
// of it, fails over, and checks that every node heals.
func loseAnInvalidation(t *testing.T, client func() redis.UniversalClient, tenant cache.Tenant, primary, replica *redistest.Server, failOver func()) {
	t.Helper()
	s := newSiteWithoutServer(t)
	clients := []redis.UniversalClient{client(), client()}
	writer, reader := s.start(fixture.Config(clients[0])), s.start(fixture.Config(clients[1]))
	s.db.Set(tenant, 100, "admin")
	redistest.Eventually(t, func() bool {
		bump(t, writer, tenant)
		writer.Want(tenant, 100, "admin")
		return reader.Want(tenant, 100, "admin") == cache.FromRedis
	})
	detach(t, replica, primary)
	s.db.Set(tenant, 100, "viewer")
	fixture.Must(t, writer.Roles.Invalidate(promptly(t), tenant, 100))
	failOver()

	// No node reads before it can reach the old entry, or the loader would answer.
	for _, rdb := range clients {
		redistest.Eventually(t, func() bool { return rdb.Set(t.Context(), "{"+string(tenant)+"}probe", "", 0).Err() == nil })
	}
	waitRole(t, reader, tenant, "viewer")
	reader.Warm(tenant, 100, "viewer")
	s.start(fixture.Config(client())).Warm(tenant, 100, "viewer")

	waitHealthy(t, writer)
	waitHealthy(t, reader)
	s.db.Set(tenant, 100, "guest")
	bump(t, writer, tenant)
	reader.Warm(tenant, 100, "guest")
}

func TestSentinelFailoverThatLosesAnInvalidation(t *testing.T) {
	t.Parallel()
	for name, failOver := range map[string]func(*redistest.Sentinel) *redistest.Server{
		"the old primary dies":     (*redistest.Sentinel).KillPrimary,
		"the old primary lives on": (*redistest.Sentinel).Failover,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sentinel := redistest.StartSentinel(t)
			var clients []*redis.Client
			client := func() redis.UniversalClient {
				clients = append(clients, sentinel.Client())
				return clients[len(clients)-1]
			}
			loseAnInvalidation(t, client, "acme", sentinel.Primary(), sentinel.Replica(), func() {
				failOver(sentinel)
				id := sentinel.Primary().Info("run_id")
				for _, rdb := range clients {
					redistest.Eventually(t, func() bool { return rdb.InfoMap(t.Context(), "server").Item("Server", "run_id") == id })
				}
			})
		})
	}
}

// useBehindFrozenReplicas checks that clients which read from replicas get no
// old value when those have stopped following.
func useBehindFrozenReplicas(t *testing.T, primary, replica *redistest.Server, clients ...redis.UniversalClient) {
	t.Helper()
	s := newSiteWithoutServer(t)
	var nodes []*fixture.Node
	for _, rdb := range clients {
		nodes = append(nodes, s.start(steadyConfig(rdb)))
		nodes[len(nodes)-1].Warm("acme", 100, "admin")
	}
	detach(t, replica, primary)
	s.db.Set("acme", 100, "viewer")
	for range 10 { // some clients pick a server at random
		for _, n := range nodes {
			fixture.Must(t, n.Roles.Invalidate(promptly(t), "acme", 100))
			wantFrom(t, n, "acme", 100, "viewer", cache.FromLoader)
		}
	}
}

func TestSentinelClientsThatReadFromReplicas(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	wantRefused(t, steadyConfig(sentinel.Client(func(opt *redis.FailoverOptions) { opt.ReplicaOnly = true })), "replica")

	rdb := redis.NewFailoverClusterClient(&redis.FailoverOptions{
		MasterName: redistest.MasterName, SentinelAddrs: []string{sentinel.Addr}, RouteRandomly: true,
	})
	t.Cleanup(func() { _ = rdb.Close() })
	useBehindFrozenReplicas(t, sentinel.Primary(), sentinel.Replica(), rdb)
}

// This bites on Redis 8. On 7.0 a plain read is not answered from the client's cache.
func TestAClientWithItsOwnCacheGivesNoOldValue(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	writer := s.node()
	link := redistest.NewProxy(t, s.server.Addr)
	reader := s.start(hastyConfig(link.Client(func(opt *redis.Options) { opt.ClientSideCacheConfig = new(redis.ClientSideCacheConfig) })),
		func(spec *fixture.Spec) { spec.LocalTTL = time.Millisecond })
	redistest.Eventually(t, func() bool { return reader.Want("acme", 100, "admin") == cache.FromRedis })

	link.Hold() // so the client does not learn that its copy is out of date
	defer link.Release()
	s.db.Set("acme", 100, "viewer")
	fixture.Must(t, writer.Roles.Invalidate(promptly(t), "acme", 100))
	reader.Want("acme", 100, "viewer")
}

func durableConfig(rdb redis.UniversalClient) cache.Config {
	cfg := hastyConfig(rdb)
	cfg.WaitForReplicas = 1
	return cfg
}

func TestWaitForReplicasFailsWithoutThem(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	replica := s.server.Replica()
	n := s.start(durableConfig(s.server.Client()))
	n.Warm("acme", 100, "admin")

	reattach := detach(t, replica, s.server)
	waitUnleased(t, n)
	wantFrom(t, n, "acme", 100, "admin", cache.FromLoader)
	wantOutcome(t, n.Update(t.Context(), "acme", cache.PermissionVersion, s.commit("never")), cache.ErrUpdateNotRun)
	s.db.Set("acme", 100, "viewer")
	wantErr(t, n.Bump(t.Context(), "acme", cache.PermissionVersion), cache.ErrNotConfirmed)

	reattach()
	n.Warm("acme", 100, "viewer")
	waitHealthy(t, n)
}

func TestWaitForReplicasLeavesNoWindowOnFailover(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	heir := s.server.Replica()
	heir.Replica()
	// This node never learns of the failover, and its old primary lives on.
	left := s.start(durableConfig(s.server.Client()))
	left.Warm("acme", 100, "admin")

	fixture.Must(t, heir.Client().Do(t.Context(), "replicaof", "no", "one").Err())
	writer := fixture.Start(t, durableConfig(heir.Client()), s.db)
	s.db.Set("acme", 100, "viewer")
	redistest.Eventually(t, func() bool { return writer.Bump(t.Context(), "acme", cache.PermissionVersion) == nil })
	left.Want("acme", 100, "viewer")
	writer.Warm("acme", 100, "viewer")
	wantErr(t, left.Bump(t.Context(), "other", cache.PermissionVersion), cache.ErrNotConfirmed)
}
