package cache_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// flood has acme ask for 20 keys whose loads block, and checks that exactly
// limit of them run, that another tenant gets through, and that all finish.
func flood(t *testing.T, w *world, limit int32) {
	t.Helper()
	const keys = 20
	var started atomic.Int32
	release := make(chan struct{})
	n := w.steady().node(func(s *fixture.Spec) {
		s.Load = func(ctx context.Context, tenant cache.Tenant, uid int64) ([]fixture.Role, error) {
			if tenant == "acme" {
				started.Add(1)
				select {
				case <-release:
				case <-ctx.Done():
				}
			}
			return w.db.Load(ctx, tenant, uid)
		}
	})
	var reads []<-chan outcome
	for uid := range int64(keys) {
		w.db.Set("acme", uid, "user")
		reads = append(reads, readInBackground(n, "acme", uid))
	}
	redistest.Eventually(t, func() bool { return started.Load() >= limit && n.TenantStats("acme").Misses == keys })

	for uid := range int64(10) {
		w.db.Set("globex", uid, "quiet")
		n.Want("globex", uid, "quiet")
	}
	if got := started.Load(); got != limit {
		t.Errorf("%d of acme's loads run, want %d", got, limit)
	}
	close(release)
	for _, read := range reads {
		if got := <-read; !got.is("user") {
			t.Errorf("a read that had to queue got %+v", got)
		}
	}
}

func TestATenantWithAllSharedLoadersBlocksNoOther(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		w.cfg.MaxLoads = 8
		flood(t, w, 8)
	})
}

func TestLimitsCapATenantsLoads(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		w.cfg.Limits = func(tenant cache.Tenant) cache.Limits {
			return map[cache.Tenant]cache.Limits{"acme": {Loads: 3}}[tenant]
		}
		flood(t, w, 3)
	})
}

func TestNestedLoadsFitInALimitOfOne(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		w.cfg.Limits = func(cache.Tenant) cache.Limits { return cache.Limits{Loads: 1} }
		n := w.node()
		menus := fixture.Define(t, n.Cache, fixture.Spec{Name: "Menus", Load: n.Roles.GetOrCreate})
		got, err := menus.GetOrCreateMany(t.Context(), "acme", []int64{100, 101, 102})
		if err != nil || len(got) != 1 || got[100][0].Name != "admin" {
			t.Errorf("got %v, %v", got, err)
		}
	})
}
