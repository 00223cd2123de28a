package tenantcache_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// The tests that weigh the heap are not parallel, so nothing else is on it.

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // for what pools held
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// sizedTable has values of so many roles, and room for budget bytes.
func sizedTable(t *testing.T, cfg cache.Config, budget int64, roles int) (*cache.Cache, *cache.Table[int64, []fixture.Role]) {
	t.Helper()
	cfg.LocalBytes = budget
	n := fixture.Start(t, cfg, new(fixture.DB), func(s *fixture.Spec) {
		s.Shared = true
		s.Load = func(_ context.Context, _ cache.Tenant, uid int64) ([]fixture.Role, error) {
			value := make([]fixture.Role, roles)
			for i := range value {
				value[i] = fixture.Role{Name: "role " + strconv.FormatInt(uid+int64(i), 10), Perms: []string{"user:read", strings.Repeat("x", 30)}}
			}
			return value, nil
		}
	})
	return n.Cache, n.Roles
}

// readEach reads what pick gives for 0 to n, on several goroutines.
func readEach(t *testing.T, table *cache.Table[int64, []fixture.Role], n int, pick func(int) (cache.Tenant, int64)) {
	t.Helper()
	const readers = 32
	var g errgroup.Group
	for first := range readers {
		g.Go(func() error {
			for i := first; i < n; i += readers {
				tenant, uid := pick(i)
				if _, err := table.GetOrCreate(t.Context(), tenant, uid); err != nil {
					return err
				}
			}
			return nil
		})
	}
	fixture.Must(t, g.Wait())
}

func inMemory(t *testing.T, table *cache.Table[int64, []fixture.Role], tenant cache.Tenant, keys int) (n int) {
	t.Helper()
	for uid := range int64(keys) {
		got, err := table.Read(t.Context(), tenant, uid)
		fixture.Must(t, err)
		if got.Source == cache.FromMemory {
			n++
		}
	}
	return n
}

func TestLocalBytesBoundsTheHeap(t *testing.T) {
	const budget = 2 << 20
	for _, c := range []struct {
		name                 string
		redis                bool
		roles, keys, tenants int
	}{
		{"small values", false, 1, 8_000, 1},
		{"large values", false, 400, 100, 1},
		{"large values from Redis", true, 400, 100, 1},
		{"a tenant for each entry", true, 1, 2_500, 2_500},
	} {
		t.Run(c.name, func(t *testing.T) {
			var rdb redis.UniversalClient
			if c.redis {
				rdb = redistest.Start(t).Client()
			}
			before := liveHeap()
			node, table := sizedTable(t, fixture.Config(rdb), budget, c.roles)
			readEach(t, table, c.keys, func(i int) (cache.Tenant, int64) {
				return cache.Tenant("tenant-" + strconv.Itoa(i%c.tenants)), int64(i)
			})
			used := liveHeap() - before
			t.Logf("%.2f of the budget; it reckons %.2f", float64(used)/budget, float64(node.Stats().Bytes)/budget)
			if used > budget*3/2 || used < budget*2/3 {
				t.Errorf("%d bytes of heap for a budget of %d", used, budget)
			}
		})
	}
}

func TestChurnAndManyTenantsLevelOff(t *testing.T) {
	const budget, hot, tenants, steps = 4 << 20, 20, 100_000, 4
	before := liveHeap()
	node, table := sizedTable(t, fixture.Config(nil), budget, 0)
	for step := range steps {
		readEach(t, table, tenants/steps*5/4, func(i int) (cache.Tenant, int64) {
			switch id := step*tenants + i; i % 10 {
			case 0:
				return "churner", int64(id)
			case 1:
				return "quiet", int64(i / 10 % hot)
			default:
				return cache.Tenant(strconv.Itoa(id)), 1
			}
		})
		if used := liveHeap() - before; used > budget*3/2 {
			t.Fatalf("%d bytes of heap for a budget of %d, with %d tenants known", used, budget, node.Stats().Tenants)
		}
	}
	if quiet := node.TenantStats("quiet"); quiet.MemoryHits < 19*quiet.Misses || quiet.MemoryHits == 0 {
		t.Errorf("the quiet tenant had %d hits and %d misses", quiet.MemoryHits, quiet.Misses)
	}
}

func TestEveryKeyInRedisExpires(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client()
	db := new(fixture.DB)
	n := fixture.Start(t, fixture.Config(rdb), db, func(s *fixture.Spec) {
		s.Tags = func(int64, []fixture.Role) []string { return []string{"role"} }
	})
	db.Set("acme", 1, "admin")
	_, err := n.Roles.GetOrCreateMany(t.Context(), "acme", []int64{1, 2})
	fixture.Must(t, err)
	everything := cache.Targets{cache.PermissionVersion, cache.Tags("role"), n.Roles.Keys(1), cache.WholeTenant()}
	for _, tenant := range []cache.Tenant{"acme", "never read"} {
		fixture.Must(t, n.Update(t.Context(), tenant, everything, func(context.Context) error { return nil }))
	}
	keys := rdb.Keys(t.Context(), "*").Val()
	if len(keys) < 8 {
		t.Errorf("only %q", keys)
	}
	for _, key := range keys {
		if rdb.PTTL(t.Context(), key).Val() == -1 {
			t.Errorf("%s never expires", key)
		}
	}
}

// The hog reads far more than fits, and each of its keys more often than the
// quiet tenant reads its own: by frequency alone it would take everything.
func TestAHogCannotPushOthersOutOfMemory(t *testing.T) {
	t.Parallel()
	const budget, quiet, hogKeys = 2 << 20, 100, 1200
	node, table := sizedTable(t, fixture.Config(nil), budget, 20)
	random := rand.New(rand.NewPCG(1, 2))
	hog := func() {
		for range 8 * hogKeys {
			_, err := table.GetOrCreate(t.Context(), "hog", random.Int64N(hogKeys))
			fixture.Must(t, err)
		}
	}

	hog()
	if held := node.TenantStats("hog").Bytes; held < budget*7/10 {
		t.Errorf("alone, a tenant got %d of %d bytes", held, budget)
	}
	inMemory(t, table, "quiet", quiet)
	hog()
	if hits := inMemory(t, table, "quiet", quiet); hits < quiet*95/100 {
		t.Errorf("the quiet tenant kept %d of %d entries", hits, quiet)
	}
	redistest.Eventually(t, func() bool { return node.Stats().Bytes < budget*5/4 })
}

func TestATenantsOwnMemoryLimit(t *testing.T) {
	t.Parallel()
	const limit = 32 << 10
	cfg := fixture.Config(nil)
	cfg.Limits = func(tenant cache.Tenant) (l cache.Limits) {
		if tenant == "trial" {
			l.LocalBytes = limit
		}
		return l
	}
	node, table := sizedTable(t, cfg, 8<<20, 1)
	for _, tenant := range []cache.Tenant{"trial", "paying"} {
		inMemory(t, table, tenant, 500)
	}
	if held := node.TenantStats("trial").Bytes; held > limit || held < limit/2 {
		t.Errorf("it holds %d bytes under a limit of %d", held, limit)
	}
	if hits := inMemory(t, table, "paying", 500); hits != 500 {
		t.Errorf("the tenant without a limit kept %d of 500 entries", hits)
	}
}

func TestAHitAllocatesNothing(t *testing.T) {
	db := new(fixture.DB)
	db.Set("acme", 100, "admin")
	n := fixture.Start(t, fixture.Config(nil), db, func(s *fixture.Spec) {
		s.Shared = true
		s.Tags = func(int64, []fixture.Role) []string { return []string{"a", "b"} }
	})
	n.Warm("acme", 100, "admin")
	ctx := t.Context()
	if allocs := testing.AllocsPerRun(10_000, func() { _, _ = n.Roles.GetOrCreate(ctx, "acme", 100) }); allocs > 0 {
		t.Errorf("%v allocations for each hit", allocs)
	}
}
