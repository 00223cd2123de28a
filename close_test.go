package tenantcache_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

func TestAfterCloseEveryCallGivesErrClosed(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		n := s.start(cfg)
		n.Warm("acme", 100, "admin")
		fixture.Must(t, n.Close())
		wantAll(t, everyCall(t.Context(), s, n, "acme"), cache.ErrClosed)
		wantErr(t, defineErr[int, int](n), cache.ErrClosed)
		wantEqual(t, n.Health().OK, false)
		fixture.Must(t, n.Close())
		if cfg.Redis != nil {
			fixture.Must(t, cfg.Redis.Ping(t.Context()).Err())
		}
	})
}

func TestCloseDuringUse(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		n := s.start(cfg)
		waiting, _ := s.stalledRead(n)
		var calls atomic.Int64
		var users sync.WaitGroup
		for i := range 8 {
			users.Go(func() {
				for uid := int64(0); ; uid = (uid + 1) % 10 {
					err := errOf(n.Roles.GetOrCreateMany(t.Context(), "other", []int64{uid, uid + 1}))
					if err == nil && i == 0 {
						err = n.Roles.Invalidate(t.Context(), "other", uid)
					}
					if err != nil {
						if !errors.Is(err, cache.ErrClosed) {
							t.Errorf("got %v", err)
						}
						return
					}
					calls.Add(1)
					time.Sleep(100 * time.Microsecond)
				}
			})
		}
		redistest.Eventually(t, func() bool { return calls.Load() > 200 })
		fixture.Must(t, n.Close())
		users.Wait()
		wantErr(t, errOf(waiting.wait()), cache.ErrClosed)
	})
}

func TestCloseGivesTheLeaseAndTheClaimsBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	leaving, staying := s.node(), s.node()
	s.stalledRead(leaving)
	wantEqual(t, backendHealth(leaving).Leased, true)
	fixture.Must(t, leaving.Close())
	wantEqual(t, len(s.rdb.Keys(t.Context(), "*:UserRoles:*").Val()), 0)
	bump(t, staying, "acme")
}

func TestCloseFinishesOrReportsAFailedInvalidation(t *testing.T) {
	t.Parallel()
	for name, redisIsBack := range map[string]bool{"finishes": true, "reports": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			reader := s.node()
			reader.Warm("acme", 100, "admin")
			// With this lease, background retries are far apart.
			var failures atomic.Int64
			rdb := s.server.Client()
			rdb.AddHook(afterReply(func(cmd redis.Cmder) {
				if cmd.Name() == "evalsha" {
					failures.Add(1)
				}
			}))
			writer := s.start(steadyConfig(rdb))
			bump(t, writer, "other")
			allow := func(rule string) { fixture.Must(t, s.rdb.Do(t.Context(), "acl", "setuser", "default", rule).Err()) }
			allow("-evalsha")
			failures.Store(0)
			s.db.Set("acme", 100, "viewer")
			wantErr(t, writer.Bump(t.Context(), "acme", cache.PermissionVersion), cache.ErrNotConfirmed)
			redistest.Eventually(t, func() bool { return failures.Load() >= 2 })

			if !redisIsBack {
				wantErr(t, writer.Close(), cache.ErrNotConfirmed)
				return
			}
			allow("+evalsha")
			fixture.Must(t, writer.Close())
			reader.Want("acme", 100, "viewer")
		})
	}
}

func TestCloseDuringAnUpdateLeavesItToTheOthers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	reader, writer := s.start(fixture.Config(s.server.Client())), s.start(fixture.Config(s.server.Client()))
	reader.Warm("acme", 100, "admin")
	wantOutcome(t, writer.Update(t.Context(), "acme", cache.PermissionVersion, func(ctx context.Context) error {
		fixture.Must(t, writer.Close())
		return s.commit("viewer")(ctx)
	}), cache.ErrNotConfirmed)
	waitRole(t, reader, "acme", "viewer")
}

// Not parallel: it looks at every goroutine of the process.
func TestCloseLeavesNoGoroutine(t *testing.T) {
	s := newSite(t)
	clients := []redis.UniversalClient{nil, s.rdb}
	refused := s.server.Client(func(opt *redis.Options) { opt.DB = 99 })
	fixture.Must(t, s.rdb.Ping(t.Context()).Err())
	before := goleak.IgnoreCurrent()

	for _, rdb := range clients {
		n := s.start(steadyConfig(rdb))
		n.Warm("acme", 100, "admin")
		fixture.Must(t, n.Update(t.Context(), "acme", cache.PermissionVersion, s.commit("admin")))
		read, _ := s.stalledRead(n)
		fixture.Must(t, n.Close())
		wantErr(t, errOf(read.wait()), cache.ErrClosed)
	}
	wantErr(t, errOf(cache.New(t.Context(), steadyConfig(refused))), cache.ErrConfig)
	goleak.VerifyNone(t, before)
}
