package cache_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/tenantredis"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// only gives rdb for acme, and nil for the others.
func only(rdb redis.UniversalClient) func(cache.Tenant) redis.UniversalClient {
	return func(t cache.Tenant) redis.UniversalClient {
		if t == "acme" {
			return rdb
		}
		return nil
	}
}

func TestRouteSendsATenantToItsOwnBackend(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*world) *redis.Client{
		"server":   func(w *world) *redis.Client { return redistest.Start(w.t).Client() },
		"database": func(w *world) *redis.Client { return w.server.Client(func(o *redis.Options) { o.DB = 3 }) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := onRedis(t)
			own := connect(w)
			w.cfg.Route = only(own)
			a, b := w.pair()
			for _, tenant := range []cache.Tenant{"acme", "globex"} {
				w.db.Set(tenant, 100, "admin")
				b.Warm(tenant, 100, "admin")
				w.db.Set(tenant, 100, "viewer")
				fixture.Must(t, a.Roles.Invalidate(t.Context(), tenant, 100))
				b.Warm(tenant, 100, "viewer")
			}
			for rdb, tenant := range map[*redis.Client]string{own: "acme", w.rdb: "globex"} {
				if all, its := keysMatching(t, rdb, "tenant:*"), keysMatching(t, rdb, "tenant:{"+tenant+"}*"); len(its) == 0 || len(all) != len(its) {
					t.Errorf("the backend of %s holds %q", tenant, all)
				}
			}
		})
	}
}

func TestOneBackendsOutageTouchesOnlyItsTenants(t *testing.T) {
	t.Parallel()
	for down, up := range map[cache.Tenant]cache.Tenant{"acme": "globex", "globex": "acme"} {
		t.Run(string(down), func(t *testing.T) {
			t.Parallel()
			w := onRedis(t)
			servers := map[cache.Tenant]*redistest.Server{"acme": redistest.Start(t), "globex": w.server}
			w.cfg.Redis, w.cfg.Route = w.server.Client(failFast), only(servers["acme"].Client(failFast))
			a, b := w.pair()
			w.db.Set("globex", 100, "admin")
			b.Warm("acme", 100, "admin")
			b.Warm("globex", 100, "admin")

			servers[down].Kill()
			redistest.Eventually(t, func() bool { return b.Want(down, 100, "admin") == cache.FromLoader })
			wantError(t, a.Bump(t.Context(), down, cache.PermissionVersion), cache.ErrNotConfirmed)
			for _, backend := range b.Health().Backends {
				if strings.HasPrefix(backend.Name, servers[down].Addr) && len(backend.Problems) == 0 {
					t.Errorf("Health shows no problem: %+v", backend)
				}
			}
			w.db.Set(up, 100, "viewer")
			fixture.Must(t, a.Bump(t.Context(), up, cache.PermissionVersion))
			b.Warm(up, 100, "viewer")

			// Nor does its return, as a new server, cost the others their entries.
			servers[down].Restart()
			b.Warm(down, 100, "admin")
			before := b.TenantStats(up)
			b.Warm(up, 100, "viewer")
			if after := b.TenantStats(up); after.Loads != 2 || after.RedisErrors > 0 {
				t.Errorf("%s went from %+v to %+v", up, before, after)
			}
		})
	}
}

func TestMovingATenantDuringARollingDeploy(t *testing.T) {
	t.Parallel()
	w := onRedis(t)
	from, to := w.server, redistest.Start(t)
	deploy := func(route, also *redistest.Server) *fixture.Node {
		cfg := fixture.Config(from.Client())
		if route == to {
			cfg.Route = only(to.Client())
		}
		if also != nil {
			cfg.AlsoInvalidate = only(also.Client())
		}
		return fixture.Start(t, cfg, w.db, tagByRole)
	}
	// Each node in turn revokes in each way what all have in memory.
	role, writes := "admin", 0
	mixed := func(nodes ...*fixture.Node) {
		t.Helper()
		for _, writer := range nodes {
			for kind := range 4 {
				for _, n := range nodes {
					n.Warm("acme", 100, role)
				}
				target := []cache.Target{writer.Roles.Keys(100), cache.Tags("role:" + role), cache.PermissionVersion, writer.Roles.Keys(100)}[kind]
				writes++
				role = fmt.Sprint("role", writes)
				write := func(context.Context) error { w.db.Set("acme", 100, role); return nil }
				if kind == 3 {
					fixture.Must(t, writer.Update(t.Context(), "acme", target, write))
				} else {
					fixture.Must(t, write(t.Context()))
					fixture.Must(t, writer.Invalidate(t.Context(), "acme", target))
				}
				for _, n := range nodes {
					n.Want("acme", 100, role)
				}
			}
		}
		fixture.Must(t, nodes[0].Close())
	}

	// An earlier stay left an entry on the new backend.
	w.db.Set("acme", 101, "admin")
	earlier := deploy(to, nil)
	earlier.Want("acme", 101, "admin")
	fixture.Must(t, earlier.Close())
	w.db.Set("acme", 101, "viewer")

	first := deploy(from, to)
	mixed(deploy(from, nil), first)
	fixture.Must(t, first.InvalidateTenant(t.Context(), "acme"))
	second := deploy(to, from)
	second.Want("acme", 101, "viewer")
	mixed(first, second)
	mixed(second, deploy(to, nil))
}

func TestAMovingTenantsInvalidationNeedsBothBackends(t *testing.T) {
	t.Parallel()
	w := onRedis(t)
	to := redistest.Start(t)
	link := redistest.NewProxy(t, to.Addr)
	moved := fixture.Start(t, fixture.Config(to.Client()), w.db)
	w.cfg.AlsoInvalidate = only(link.Client(failFast))
	writer := w.node()
	moved.Warm("acme", 100, "admin")

	link.Cut()
	w.db.Set("acme", 100, "viewer")
	wantError(t, writer.Roles.Invalidate(t.Context(), "acme", 100), cache.ErrNotConfirmed)
	link.Heal()
	redistest.Eventually(t, func() bool { return readRoles(moved, "acme", 100).is("viewer") })
}

func TestNewChecksEveryBackend(t *testing.T) {
	t.Parallel()
	w := onRedis(t)
	scoped := w.server.Client()
	fixture.Must(t, tenantredis.Scope(t.Context(), scoped, tenantredis.Config{}))
	locked := redistest.Start(t, "--requirepass", "right").Client(func(o *redis.Options) { o.Password = "wrong" })
	for cause, rdb := range map[string]redis.UniversalClient{"tenantredis": scoped, "password": locked} {
		listed := w.cfg
		listed.Backends = []redis.UniversalClient{rdb}
		for _, cfg := range []cache.Config{fixture.Config(rdb), listed} {
			// With a tenant in the context, a scoped client would seem to work.
			_, err := cache.New(cache.WithTenant(t.Context(), "acme"), cfg)
			if wantError(t, err, cache.ErrConfig); !strings.Contains(err.Error(), cause) {
				t.Errorf("%q does not name %s", err, cause)
			}
		}
	}
}

// spread returns where Spread places a tenant among servers of these names.
func spread(t *testing.T, names ...string) func(cache.Tenant) string {
	servers := make(map[string]redis.UniversalClient)
	for _, name := range names {
		rdb := redis.NewClient(&redis.Options{ClientName: name}) // never used, so never connected
		t.Cleanup(func() { rdb.Close() })
		servers[name] = rdb
	}
	route := cache.Spread(servers)
	clear(servers) // the route has its own copy
	return func(tenant cache.Tenant) string { return route(tenant).(*redis.Client).Options().ClientName }
}

// A release that placed a tenant elsewhere would miss the older one's invalidations.
func TestSpreadPlacementsNeverChange(t *testing.T) {
	t.Parallel()
	place, got := spread(t, "a", "b", "c"), ""
	for _, tenant := range []cache.Tenant{"acme", "globex", "main", "租户", "t1", "t2", "t3", "t4", "t5", "t6", "t7", "t10"} {
		got += place(tenant)
	}
	if want := "abcaaabbbaba"; got != want {
		t.Errorf("placed on %s, want %s", got, want)
	}
}

func TestSpreadIsEvenAndANewServerTakesOnlyItsShare(t *testing.T) {
	t.Parallel()
	const tenants = 12_000
	three, four := spread(t, "a", "b", "c"), spread(t, "a", "b", "c", "d")
	before, after := map[string]int{}, map[string]int{}
	for i := range tenants {
		tenant := cache.Tenant(fmt.Sprint("tenant-", i))
		was, is := three(tenant), four(tenant)
		if is != was && is != "d" {
			t.Fatalf("%s moved from %s to %s", tenant, was, is)
		}
		before[was]++
		after[is]++
	}
	for servers, counts := range map[int]map[string]int{3: before, 4: after} {
		for _, n := range counts {
			if share := tenants / servers; n < share*95/100 || n > share*105/100 {
				t.Errorf("uneven: %v", counts)
			}
		}
	}
}
