package cache_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
)

func TestGetNeverLoads(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		missing := func() {
			t.Helper()
			if got, ok, err := b.Roles.Get(t.Context(), "acme", 100); got != nil || ok || err != nil {
				t.Fatalf("got %v, %v, %v", got, ok, err)
			}
		}
		missing()
		stall := w.db.StallNext()
		slow := readInBackground(a, "acme", 100)
		<-stall.Reached
		missing() // nor does it wait for another's load
		stall.Release()
		<-slow
		if got, ok, err := b.Roles.Get(t.Context(), "acme", 100); !ok || err != nil || got[0].Name != "admin" {
			t.Fatalf("got %v, %v, %v", got, ok, err)
		}
		fixture.Must(t, a.Roles.Invalidate(t.Context(), "acme", 100))
		missing()
		w.wantLoads(1)

		wantError(t, readRoles(a, "acme", 7).err, cache.ErrNotFound)
		_, _, err := b.Roles.Get(t.Context(), "acme", 7)
		wantError(t, err, cache.ErrNotFound)
		_, _, err = b.Roles.Get(t.Context(), "", 100)
		wantError(t, err, cache.ErrNoTenant)
	})
}

func TestRefreshReloadsForEveryNode(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.pair(func(s *fixture.Spec) { s.StaleOnError = time.Hour })
		b.Warm("acme", 100, "admin")
		w.db.Set("acme", 100, "viewer")
		if got, err := a.Roles.Refresh(t.Context(), "acme", 100); err != nil || got[0].Name != "viewer" {
			t.Fatalf("got %v, %v", got, err)
		}
		b.Want("acme", 100, "viewer")
		w.wantLoads(2)

		w.db.Fail(errDatabase)
		_, err := a.Roles.Refresh(t.Context(), "acme", 100)
		wantError(t, err, errDatabase)
		wantError(t, readRoles(b, "acme", 100).err, errDatabase)
	})
}

func TestGetOrCreateFunc(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.pair(func(s *fixture.Spec) { s.Load, s.LoadPerCall = nil, true })
		type transaction struct{}
		query := func(ctx context.Context, tenant cache.Tenant) ([]fixture.Role, error) {
			if ctx.Value(transaction{}) != nil || cache.TenantFrom(ctx) != tenant {
				t.Error("the function got its caller's context")
			}
			return w.db.Load(ctx, tenant, 100)
		}
		ctx := context.WithValue(cache.WithTenant(t.Context(), "other"), transaction{}, "open")
		expect := func(n *fixture.Node, tenant cache.Tenant, role string) {
			if got, err := n.Roles.GetOrCreateFunc(ctx, tenant, 1, query); err != nil || got[0].Name != role {
				t.Errorf("got %v, %v; want %q", got, err, role)
			}
		}
		var readers sync.WaitGroup
		for range 10 {
			readers.Go(func() { expect(a, "acme", "admin") })
			readers.Go(func() { expect(b, "acme", "admin") })
		}
		readers.Wait()
		w.wantLoads(1)

		w.db.Set("globex", 100, "guest")
		expect(b, "globex", "guest")
		w.db.Set("acme", 100, "viewer")
		fixture.Must(t, a.Roles.Invalidate(ctx, "acme", 1))
		expect(b, "acme", "viewer")
		wantError(t, readRoles(a, "acme", 2).err, cache.ErrConfig)
	})
}

func TestTTLFor(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		const short = 150 * time.Millisecond
		lives := map[string]time.Duration{"admin": time.Hour, "temp": short, "never": 0, "ended": -time.Hour}
		a, b := w.steady().pair(func(s *fixture.Spec) {
			s.TTLFor = func(_ int64, roles []fixture.Role) time.Duration { return lives[roles[0].Name] }
		})
		a.Want("acme", 100, "admin")
		for _, role := range []string{"never", "ended"} {
			w.db.Set("acme", 1, role)
			for _, n := range []*fixture.Node{a, a, b} {
				if from := n.Want("acme", 1, role); from != cache.FromLoader {
					t.Errorf("%q was cached in %s", role, from)
				}
			}
		}
		if w.rdb != nil {
			if keys := keysMatching(t, w.rdb, "*:UserRoles:*:1"); keys != nil {
				t.Errorf("Redis holds %q", keys)
			}
		}

		// A copy taken from Redis late in the value's life ends with it.
		w.db.Set("acme", 2, "temp")
		a.Want("acme", 2, "temp")
		w.db.Set("acme", 2, "admin")
		time.Sleep(short / 2)
		readRoles(b, "acme", 2)
		time.Sleep(short / 2)
		b.Want("acme", 2, "admin")
		a.Want("acme", 2, "admin")
		if from := b.Want("acme", 100, "admin"); from == cache.FromLoader {
			t.Error("a long-lived value expired too")
		}
	})
}

func TestTTLCapsTTLFor(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		n := w.node(expiresSoon, func(s *fixture.Spec) {
			s.TTLFor = func(int64, []fixture.Role) time.Duration {
				return time.Until(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))
			}
		})
		n.Warm("acme", 100, "admin")
		awaitExpiry(t, n, 100)
	})
}

func TestAPanicInTagsOrTTLForIsAnError(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		var calls atomic.Int32
		n := w.node(func(s *fixture.Spec) {
			s.Tags = func(int64, []fixture.Role) []string {
				if calls.Add(1) == 1 {
					panic("in Tags")
				}
				return nil
			}
			s.TTLFor = func(int64, []fixture.Role) time.Duration {
				if calls.Load() == 2 {
					panic("in TTLFor")
				}
				return time.Hour
			}
		})
		wantError(t, readRoles(n, "acme", 100).err, cache.ErrLoaderPanic)
		wantError(t, readRoles(n, "acme", 100).err, cache.ErrLoaderPanic)
		n.Warm("acme", 100, "admin")
	})
}
