package cachetest_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/cachetest"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func wantRead(t *testing.T, roles *cache.Table[int64, []fixture.Role], role string, from cache.Source) {
	t.Helper()
	got, err := roles.Read(t.Context(), "acme", 100)
	if err != nil || got.Value[0].Name != role || got.Source != from {
		t.Fatalf("got %+v, %v; want %s from %s", got, err, role, from)
	}
}

// The subtests use the same names at once, so they also show that calls share nothing.
func TestNodesRevokeWithoutWaitingForALease(t *testing.T) {
	t.Parallel()
	for i, prefix := range []string{"", "", "billing:"} {
		t.Run(prefix, func(t *testing.T) {
			t.Parallel()
			var db fixture.DB
			role := fmt.Sprint("admin", i)
			db.Set("acme", 100, role)
			nodes := cachetest.Nodes(t, 2, func(cfg *cache.Config) { cfg.Prefix = prefix })
			spec := fixture.Spec{Name: "UserRoles", Load: db.Load}
			a, b := fixture.Define(t, nodes[0], spec), fixture.Define(t, nodes[1], spec)
			wantRead(t, a, role, cache.FromLoader)
			wantRead(t, b, role, cache.FromRedis)
			wantRead(t, b, role, cache.FromMemory)

			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second) // half the lease
			defer cancel()
			fixture.Must(t, nodes[0].Update(ctx, "acme", cache.PermissionVersion, func(context.Context) error {
				db.Set("acme", 100, "viewer")
				return nil
			}))
			fixture.Must(t, ctx.Err())
			wantRead(t, b, "viewer", cache.FromLoader)
		})
	}
}

func TestKeysExpire(t *testing.T) {
	t.Parallel()
	var cfg cache.Config
	cachetest.New(t, func(given *cache.Config) { cfg = *given })
	fixture.Must(t, cfg.Redis.Set(t.Context(), "brief", 1, 20*time.Millisecond).Err())
	redistest.Eventually(t, func() bool {
		n, err := cfg.Redis.Exists(t.Context(), "brief").Result()
		return err == nil && n == 0
	})
}

func TestCleanupLeavesNoGoroutine(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
	var db fixture.DB
	db.Set("acme", 100, "admin")
	wantRead(t, fixture.Define(t, cachetest.New(t), fixture.Spec{Name: "UserRoles", Load: db.Load}), "admin", cache.FromLoader)
}

type failure struct {
	*testing.T
	message chan string
}

func (f failure) Fatalf(format string, args ...any) {
	f.message <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestMisuseFailsTheTest(t *testing.T) {
	t.Parallel()
	for want, call := range map[string]func(cachetest.TB){
		"0 nodes":    func(t cachetest.TB) { cachetest.Nodes(t, 0) },
		"LocalBytes": func(t cachetest.TB) { cachetest.New(t, func(cfg *cache.Config) { cfg.LocalBytes = 1 }) },
	} {
		f := failure{t, make(chan string, 1)}
		go func() {
			defer close(f.message)
			call(f)
		}()
		if got := <-f.message; !strings.Contains(got, want) {
			t.Errorf("failed with %q, want %q in it", got, want)
		}
	}
}
