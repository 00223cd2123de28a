package cache_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

func TestStatsCountEachReadOnce(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.steady().pair()
		menus := fixture.Define(t, a.Cache, fixture.Spec{Name: "Menus", Load: w.db.Load})
		const hits = 5000 // past where a busy counter changes its form
		for range 1 + hits {
			a.Want("acme", 100, "admin")
		}
		_, err := menus.GetOrCreateMany(t.Context(), "acme", []int64{100, 100, 7})
		fixture.Must(t, err)
		w.db.Fail(errDatabase)
		wantError(t, readRoles(a, "globex", 100).err, errDatabase)

		same := func(what string, got, want cache.Counts) {
			t.Helper()
			if want.Bytes = got.Bytes; got != want || (got.Bytes > 0) != (got.Entries > 0) {
				t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
			}
		}
		s := a.Stats()
		same("UserRoles", s.Tables["UserRoles"], cache.Counts{MemoryHits: hits, Misses: 2, Loads: 2, LoadErrors: 1, Entries: 1})
		same("Menus", s.Tables["Menus"], cache.Counts{Misses: 2, Loads: 2, Entries: 2})
		same("acme", a.TenantStats("acme").Counts, cache.Counts{MemoryHits: hits, Misses: 3, Loads: 3, Entries: 3})
		same("globex", a.TenantStats("globex").Counts, cache.Counts{Misses: 1, Loads: 1, LoadErrors: 1})
		same("a stranger", a.TenantStats("stranger").Counts, cache.Counts{})
		if all := maps.Collect(a.Tenants()); len(all) != 2 || s.Tenants != 2 || all["acme"] != a.TenantStats("acme") {
			t.Errorf("%d tenants: %+v", s.Tenants, all)
		}
		if s.Budget != w.cfg.LocalBytes || s.Bytes < a.TenantStats("acme").Bytes {
			t.Errorf("%d bytes of %d", s.Bytes, s.Budget)
		}
		if b != a {
			b.Want("acme", 100, "admin")
			same("the other node", b.Stats().Tables["UserRoles"], cache.Counts{RedisHits: 1, Entries: 1})
		}
	})
}

func TestHealthFollowsAnOutage(t *testing.T) {
	t.Parallel()
	w := onRedis(t)
	n, link := w.linked()
	await := func(cond func(ok bool, b cache.BackendHealth) bool) {
		t.Helper()
		redistest.Eventually(t, func() bool { h := n.Health(); return cond(h.OK, h.Backends[0]) })
	}
	await(func(ok bool, b cache.BackendHealth) bool { return ok && b.Subscribed && !b.Leased && b.Node != "" })
	n.Warm("acme", 100, "admin")
	await(func(ok bool, b cache.BackendHealth) bool { return ok && b.Leased && b.Limitations == nil })

	link.Cut()
	wantError(t, n.InvalidateTenant(t.Context(), "globex"), cache.ErrNotConfirmed)
	await(func(ok bool, b cache.BackendHealth) bool {
		n.Want("acme", 100, "admin")
		return !ok && !b.Leased && !b.Subscribed && b.OpenBreakers == 1 && b.PendingInvalidations == 1 && len(b.Problems) >= 4
	})
	if s := n.Stats(); s.Invalidations != 1 || s.Unconfirmed != 1 || s.Tables["UserRoles"].RedisErrors == 0 {
		t.Errorf("got %+v", s)
	}

	link.Heal()
	await(func(ok bool, b cache.BackendHealth) bool { return ok && b.Leased && b.PendingInvalidations == 0 })
	fixture.Must(t, n.Close())
	if n.Health().OK {
		t.Error("a closed cache is OK")
	}
}

func TestHealthNamesAServerThatHidesItsIdentityButNoPassword(t *testing.T) {
	t.Parallel()
	w := onRedis(t)
	fixture.Must(t, w.rdb.Do(t.Context(), "ACL", "SETUSER", "app", "on", ">hunter2", "~*", "&*", "+@all", "-info").Err())
	w.cfg.Redis = w.server.Client(func(o *redis.Options) { o.Username, o.Password = "app", "hunter2" })
	n := w.node()
	n.Warm("acme", 100, "admin")
	if b := n.Health().Backends[0]; len(b.Limitations) != 1 || !strings.Contains(b.Limitations[0], "INFO") || b.Name != w.server.Addr+"/0" {
		t.Errorf("got %+v", b)
	}
}

func TestTraceSurroundsLoadsAndInvalidations(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		type span struct {
			cache.Operation
			failed bool
		}
		type spanKey struct{}
		var mu sync.Mutex
		var spans []span
		w.cfg.Trace = func(ctx context.Context, op cache.Operation) (context.Context, func(error)) {
			return context.WithValue(ctx, spanKey{}, op), func(err error) {
				mu.Lock()
				defer mu.Unlock()
				spans = append(spans, span{op, err != nil})
			}
		}
		n := w.node(func(s *fixture.Spec) {
			s.Load = func(ctx context.Context, tenant cache.Tenant, uid int64) ([]fixture.Role, error) {
				if ctx.Value(spanKey{}) == nil {
					return nil, errors.New("the loader runs outside its span")
				}
				if uid == 13 {
					panic("unlucky")
				}
				return w.db.Load(ctx, tenant, uid)
			}
		})
		n.Warm("acme", 100, "admin")
		wantError(t, readRoles(n, "acme", 7).err, cache.ErrNotFound)
		wantError(t, readRoles(n, "acme", 13).err, cache.ErrLoaderPanic)
		fixture.Must(t, n.Roles.Invalidate(t.Context(), "acme", 1, 2))

		load := cache.Operation{Name: "load", Tenant: "acme", Table: "UserRoles", Count: 1}
		want := []span{{load, false}, {load, false}, {load, true}, {cache.Operation{Name: "invalidate", Tenant: "acme", Count: 2}, false}}
		mu.Lock()
		defer mu.Unlock()
		if !slices.Equal(spans, want) {
			t.Errorf("\n got %+v\nwant %+v", spans, want)
		}
	})
}
