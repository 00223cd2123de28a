package tenantcache_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// A crowd is loads that block until they are let go, and notes the most that
// ran at once.
type crowd struct {
	t     *testing.T
	n     *fixture.Node
	letGo chan struct{}
	reads []*future[string]

	mu            sync.Mutex
	running, peak int
}

// newCrowd blocks the loads of all tenants but acme.
func newCrowd(t *testing.T, s *site, cfg cache.Config) *crowd {
	c := &crowd{t: t, letGo: make(chan struct{})}
	c.n = s.start(cfg, func(spec *fixture.Spec) {
		spec.Load = func(ctx context.Context, tenant cache.Tenant, _ int64) ([]fixture.Role, error) {
			if tenant != "acme" {
				c.add(1)
				defer c.add(-1)
				select {
				case <-c.letGo:
				case <-ctx.Done():
				}
			}
			return []fixture.Role{{Name: "admin"}}, ctx.Err()
		}
	})
	return c
}

func (c *crowd) add(n int) (running int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running += n
	c.peak = max(c.peak, c.running)
	return c.running
}

// gather begins reads of different keys, and waits until so many loads run.
func (c *crowd) gather(tenant cache.Tenant, reads int64, running int) {
	c.t.Helper()
	for uid := range reads {
		c.reads = append(c.reads, begin(c.t, func() (string, error) { return roleOf(c.t.Context(), c.n, tenant, uid) }))
	}
	waitMisses(c.t, c.n, int64(len(c.reads)))
	redistest.Eventually(c.t, func() bool { return c.add(0) >= running })
}

func (c *crowd) wantPeak(want int) {
	c.t.Helper()
	time.Sleep(100 * time.Millisecond) // for loads that should not begin
	close(c.letGo)
	for _, read := range c.reads {
		wantEqual(c.t, read.get(), "admin")
	}
	wantEqual(c.t, c.peak, want)
}

func TestByDefaultOneTenantCannotTakeEveryLoad(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		c := newCrowd(t, s, cfg)
		c.gather("busy", 100, 64)
		wantEqual(t, beginRead(t.Context(), t, c.n, 100).get(), "admin")
		c.wantPeak(64)
	})
}

func TestTheNodesLimitOnLoads(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		cfg.MaxLoads, cfg.SpareLoads = 3, 1
		c := newCrowd(t, s, cfg)
		c.gather("a", 5, 3)
		c.gather("b", 5, 4)
		c.gather("c", 5, 4)
		c.wantPeak(4)
	})
}

func TestATenantsLimitOnLoads(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		cfg.Limits = func(cache.Tenant) cache.Limits { return cache.Limits{Loads: 2} }
		c := newCrowd(t, s, cfg)
		c.gather("busy", 10, 2)
		wantEqual(t, beginRead(t.Context(), t, c.n, 100).get(), "admin")
		c.wantPeak(2)
	})
}

func TestALoadHasATimeLimit(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		cfg.LoadTimeout = time.Second
		var calls atomic.Int32
		n := s.start(cfg, func(spec *fixture.Spec) {
			spec.Load = func(ctx context.Context, tenant cache.Tenant, uid int64) ([]fixture.Role, error) {
				if calls.Add(1) == 1 {
					<-t.Context().Done() // it ignores its own context
				}
				return s.db.Load(ctx, tenant, uid)
			}
		})
		wantErr(t, errOf(beginRead(t.Context(), t, n, 100).wait()), context.DeadlineExceeded, "time limit")
		redistest.Eventually(t, func() bool { return errOf(roleOf(t.Context(), n, "acme", 100)) == nil })
	})
}

func TestALoaderThatDoesNotReturn(t *testing.T) {
	t.Parallel()
	for says, quit := range map[string]func(){
		"out of cheese": func() { panic("out of cheese") },
		"Goexit":        runtime.Goexit,
	} {
		t.Run(says, func(t *testing.T) {
			bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
				cfg.MaxLoads, cfg.SpareLoads = 1, -1
				var mended atomic.Bool
				gathered := make(chan struct{})
				n := s.start(cfg, func(spec *fixture.Spec) {
					spec.Load = func(ctx context.Context, tenant cache.Tenant, uid int64) ([]fixture.Role, error) {
						if <-gathered; !mended.Load() {
							quit()
						}
						return s.db.Load(ctx, tenant, uid)
					}
				})
				reads := []*future[string]{beginRead(t.Context(), t, n, 100), beginRead(t.Context(), t, n, 100)}
				waitMisses(t, n, 2)
				close(gathered)
				for _, read := range reads {
					wantErr(t, errOf(read.wait()), cache.ErrLoaderPanic, says)
				}

				// The only slot and the claim were given back.
				mended.Store(true)
				wantEqual(t, beginRead(t.Context(), t, n, 100).get(), "admin")
				if !cfg.SingleProcess {
					wantFrom(t, s.node(), "acme", 100, "admin", cache.FromRedis)
				}
			})
		})
	}
}

func TestALoadersErrorIsPassedOnAndNotCached(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		n := s.start(cfg)
		s.db.Fail(errDatabase)
		wantErr(t, errOf(roleOf(t.Context(), n, "acme", 100)), errDatabase)
		s.db.Fail(nil)
		wantFrom(t, n, "acme", 100, "admin", cache.FromLoader)
		wantEqual(t, roleCounts(n).LoadErrors, 1)
	})
}
