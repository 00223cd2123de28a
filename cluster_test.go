package tenantcache_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// tenantOn returns a tenant whose keys server holds.
func tenantOn(cluster *redistest.Cluster, server *redistest.Server) cache.Tenant {
	for i := 0; ; i++ {
		if name := fmt.Sprint("t", i); cluster.Owner(name) == server {
			return cache.Tenant(name)
		}
	}
}

// dataShards returns the primaries that do not hold the control record.
func dataShards(cluster *redistest.Cluster) []*redistest.Server {
	control := cluster.Owner(controlKey)
	return slices.DeleteFunc(cluster.Primaries(), func(s *redistest.Server) bool { return s == control })
}

func TestClusterWithAnyTenantID(t *testing.T) {
	t.Parallel()
	s, cluster := newSiteWithoutServer(t), redistest.StartCluster(t)
	tagged := func(spec *fixture.Spec) {
		spec.Tags = func(int64, []fixture.Role) []string { return []string{"{tag}"} }
	}
	a, b := s.start(steadyConfig(cluster.Client()), tagged), s.start(steadyConfig(cluster.Client()), tagged)
	first, second := newBatchTable(t, a), newBatchTable(t, b)
	tenants, keys := []cache.Tenant{"acme", "{", "}", "{}", "}{", "{acme}", "a}b{c", "control"}, userIDs(0, 300)
	for _, tenant := range tenants {
		s.revokeEverywhere(a, b, tenant)
		fixture.Must(t, a.Update(promptly(t), tenant, cache.Targets{cache.Tags("{tag}"), first.Keys(keys...)}, s.commit("guest")))
		wantFrom(t, b, tenant, 100, "guest", cache.FromLoader)
	}
	// All tenants at once, so that their commands share round trips.
	for _, table := range []*batchTable{first, second} {
		var batches []*future[map[int64]int64]
		for _, tenant := range tenants {
			batches = append(batches, begin(t, func() (map[int64]int64, error) { return table.GetOrCreateMany(t.Context(), tenant, keys) }))
		}
		for _, batch := range batches {
			wantDoubles(t, batch.get(), keys...)
		}
	}
	second.wantCalls()
}

func TestClusterFailoverThatLosesAnInvalidation(t *testing.T) {
	t.Parallel()
	for name, shard := range map[string]func(*redistest.Cluster) *redistest.Server{
		"on the control record's shard": func(c *redistest.Cluster) *redistest.Server { return c.Owner(controlKey) },
		"on another shard":              func(c *redistest.Cluster) *redistest.Server { return dataShards(c)[0] },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := redistest.StartClusterWithReplicas(t)
			primary := shard(cluster)
			tenant := tenantOn(cluster, primary)
			client := func() redis.UniversalClient { return cluster.Client() }
			loseAnInvalidation(t, client, tenant, primary, cluster.Replica(string(tenant)), func() { cluster.KillPrimary(string(tenant)) })
		})
	}
}

func TestClusterClientsThatReadFromReplicas(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartClusterWithReplicas(t)
	useBehindFrozenReplicas(t, cluster.Owner("acme"), cluster.Replica("acme"),
		cluster.Client(func(opt *redis.ClusterOptions) { opt.ReadOnly = true }),
		cluster.Client(func(opt *redis.ClusterOptions) { opt.RouteRandomly = true }),
		cluster.Client(func(opt *redis.ClusterOptions) { opt.RouteByLatency = true }),
	)
}

func TestClusterWithAShardDown(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		control bool
		stop    func(*redistest.Server)
	}{
		"dead":                          {false, (*redistest.Server).Kill},
		"silent":                        {false, (*redistest.Server).Pause},
		"dead, with the control record": {true, (*redistest.Server).Kill},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, cluster := newSiteWithoutServer(t), redistest.StartCluster(t)
			up, down := dataShards(cluster)[0], dataShards(cluster)[1]
			if c.control {
				down = cluster.Owner(controlKey)
			}
			lucky, unlucky := tenantOn(cluster, up), tenantOn(cluster, down)
			cfg := fixture.Config(cluster.Client())
			cfg.RedisTimeout = time.Second
			n := s.start(cfg)
			s.db.Set(lucky, 100, "admin")
			n.Warm(lucky, 100, "admin")
			c.stop(down)
			defer down.Kill()

			uid := int64(0)
			redistest.Eventually(t, func() bool {
				uid++
				s.db.Set(unlucky, uid, "viewer")
				wantFrom(t, n, unlucky, uid, "viewer", cache.FromLoader)
				return backendHealth(n).OpenBreakers > 0
			})
			if c.control {
				waitUnleased(t, n)
				wantFrom(t, n, lucky, 100, "admin", cache.FromRedis)
				return
			}
			n.Warm(lucky, 100, "admin")
			wantEqual(t, n.TenantStats(lucky).Loads, 1)
			s.db.Set(lucky, 100, "viewer")
			bump(t, n, lucky)
			n.Warm(lucky, 100, "viewer")
			wantEqual(t, n.TenantStats(lucky).RedisErrors, 0)
		})
	}
}

func TestClusterWithAHalfMovedSlot(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	s := newSiteWithoutServer(t)
	writer, reader := s.start(steadyConfig(cluster.Client())), s.start(steadyConfig(cluster.Client()))
	revokeThroughAMove(s, cluster, writer, reader)
}

func TestClusterWaitsForReplicas(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartClusterWithReplicas(t)
	s := newSiteWithoutServer(t)
	cfg := fixture.Config(cluster.Client())
	cfg.WaitForReplicas, cfg.RedisTimeout = 1, time.Second
	writer := s.start(cfg)
	revokeThroughAMove(s, cluster, writer, s.start(steadyConfig(cluster.Client())))

	// It is the tenant's own shard whose replica counts.
	primary := dataShards(cluster)[0]
	tenant := tenantOn(cluster, primary)
	detach(t, cluster.Replica(string(tenant)), primary)
	wantErr(t, writer.Bump(t.Context(), tenant, cache.PermissionVersion), cache.ErrNotConfirmed, "replicas")
}

// revokeThroughAMove moves acme's slot a key at a time, and revokes after each.
func revokeThroughAMove(s *site, cluster *redistest.Cluster, writer, reader *fixture.Node) {
	t := s.t
	t.Helper()
	role := "admin"
	revoke := func() {
		t.Helper()
		for _, target := range []cache.Target{writer.Roles.Keys(100), cache.PermissionVersion} {
			reader.Warm("acme", 100, role)
			role += "+"
			s.db.Set("acme", 100, role)
			fixture.Must(t, writer.Invalidate(promptly(t), "acme", target))
			reader.Want("acme", 100, role)
		}
	}
	revoke()
	move := cluster.BeginMove("acme")
	for revoke(); move.Keys(1) > 0; {
		revoke()
	}
	move.Finish()
	writer.Want("acme", 100, role)
	revoke()
}

func TestClusterSlotsMoveUnderLoad(t *testing.T) {
	t.Parallel()
	s, cluster := newSiteWithoutServer(t), redistest.StartCluster(t)
	writer, reader := s.start(fixture.Config(cluster.Client())), s.start(fixture.Config(cluster.Client()))
	s.db.Set("acme", 100, "0")

	// Roles are numbers that only grow. confirmed is the last one revoked into place.
	var confirmed atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	repeat := func(step func() error) *future[bool] {
		return begin(t, func() (_ bool, err error) {
			for ; ctx.Err() == nil && err == nil; time.Sleep(5 * time.Millisecond) {
				err = step()
			}
			return true, err
		})
	}
	read := func(n *fixture.Node) func() error {
		return func() error {
			least := confirmed.Load()
			role, err := roleOf(t.Context(), n, "acme", 100)
			if got, _ := strconv.ParseInt(role, 10, 64); err == nil && got < least {
				err = fmt.Errorf("read role %d after %d was confirmed", got, least)
			}
			return err
		}
	}
	var role int64
	load := []*future[bool]{repeat(read(reader)), repeat(read(writer)), repeat(func() error {
		role++
		s.db.Set("acme", 100, strconv.FormatInt(role, 10))
		err := writer.Invalidate(t.Context(), "acme", []cache.Target{writer.Roles.Keys(100), cache.PermissionVersion}[role%2])
		if err == nil {
			confirmed.Store(role)
		} else if !errors.Is(err, cache.ErrNotConfirmed) {
			return err
		}
		return nil
	})}
	progress := func() {
		from := confirmed.Load()
		redistest.Eventually(t, func() bool { return confirmed.Load() > from+5 })
	}
	for _, key := range []string{"acme", controlKey, "acme"} {
		progress()
		cluster.MoveSlot(key)
	}
	progress()
	stop()
	for _, worker := range load {
		worker.get()
	}
	s.db.Set("acme", 100, "last")
	bump(t, writer, "acme")
	reader.Warm("acme", 100, "last")
}
