package tenantcache_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

func TestNothingIsServedPastItsTTL(t *testing.T) {
	const ttl = 200 * time.Millisecond
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		n := s.start(cfg, func(spec *fixture.Spec) { spec.TTL = ttl })
		n.Warm("acme", 100, "admin")
		wantErr(t, errOf(roleOf(t.Context(), n, "acme", 101)), cache.ErrNotFound)
		s.db.Set("acme", 100, "viewer")
		s.db.Set("acme", 101, "viewer")
		time.Sleep(ttl)
		wantFrom(t, n, "acme", 100, "viewer", cache.FromLoader)
		wantFrom(t, n, "acme", 101, "viewer", cache.FromLoader)
	})
}

func TestJitterSpreadsLivesOverTheirRange(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ minTTL, ttl, least, most time.Duration }{
		"default": {0, 0, 27 * time.Minute, 30 * time.Minute},
		"range":   {30 * time.Second, 300 * time.Second, 30 * time.Second, 300 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			n := s.node(func(spec *fixture.Spec) { spec.MinTTL, spec.TTL = c.minTTL, c.ttl })
			uids := userIDs(0, 100)
			for _, uid := range uids {
				s.db.Set("acme", uid, "viewer")
			}
			began := time.Now()
			fixture.Must(t, errOf(n.Roles.GetOrCreateMany(t.Context(), "acme", uids)))
			var lives []time.Duration
			for _, key := range s.rdb.Keys(t.Context(), "*:UserRoles:*").Val() {
				lives = append(lives, s.rdb.PTTL(t.Context(), key).Val())
			}
			wantEqual(t, len(lives), len(uids))
			least, most := slices.Min(lives), slices.Max(lives)
			if least < c.least-time.Since(began) || most > c.most || most-least < (c.most-c.least)/2 {
				t.Errorf("entries live from %v to %v, want them spread from %v to %v", least, most, c.least, c.most)
			}
		})
	}
}

func TestAfterLocalTTLANodeAsksRedisAgain(t *testing.T) {
	t.Parallel()
	const localTTL = 200 * time.Millisecond
	s := newSite(t)
	n := s.node(func(spec *fixture.Spec) { spec.LocalTTL = localTTL })
	n.Warm("acme", 100, "admin")
	time.Sleep(localTTL)
	wantFrom(t, n, "acme", 100, "admin", cache.FromRedis)
	n.Warm("acme", 100, "admin")
	s.wantLoads(1)
}

func TestACopyInMemoryDoesNotOutliveTheEntryInRedis(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const ttl = 3 * time.Second
	short := func(spec *fixture.Spec) { spec.TTL = ttl }
	first, second := s.node(short), s.node(short)
	first.Want("acme", 100, "admin")
	entry := s.key("*:UserRoles:*")
	time.Sleep(ttl / 4)
	wantFrom(t, second, "acme", 100, "admin", cache.FromRedis)

	redistest.Eventually(t, func() bool { return s.rdb.Exists(t.Context(), entry).Val() == 0 })
	s.db.Set("acme", 100, "viewer")
	second.Want("acme", 100, "viewer")
	first.Want("acme", 100, "viewer")
}

func TestAnAbsentRowIsCached(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		n := s.start(cfg, func(spec *fixture.Spec) {
			spec.Load = func(ctx context.Context, tenant cache.Tenant, uid int64) ([]fixture.Role, error) {
				roles, err := s.db.Load(ctx, tenant, uid)
				if errors.Is(err, cache.ErrNotFound) {
					err = fmt.Errorf("user %d: %w", uid, err)
				}
				return roles, err
			}
		})
		for range 2 {
			wantErr(t, errOf(roleOf(t.Context(), n, "acme", 7)), cache.ErrNotFound)
		}
		if !cfg.SingleProcess {
			wantErr(t, errOf(roleOf(t.Context(), s.node(), "acme", 7)), cache.ErrNotFound)
			if life := s.rdb.PTTL(t.Context(), s.key("*:UserRoles:*")).Val(); life > 30*time.Second {
				t.Errorf("it is cached for %v", life)
			}
		}
		s.wantLoads(1)

		s.db.Set("acme", 7, "viewer")
		fixture.Must(t, n.Roles.Invalidate(promptly(t), "acme", 7))
		n.Want("acme", 7, "viewer")
	})
}

func TestNotFoundTTL(t *testing.T) {
	t.Parallel()
	for _, ttl := range []time.Duration{-1, 100 * time.Millisecond} {
		t.Run(ttl.String(), func(t *testing.T) {
			bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
				n := s.start(cfg, func(spec *fixture.Spec) { spec.NotFoundTTL = ttl })
				wantErr(t, errOf(roleOf(t.Context(), n, "acme", 7)), cache.ErrNotFound)
				s.db.Set("acme", 7, "viewer")
				time.Sleep(ttl)
				n.Want("acme", 7, "viewer")
			})
		})
	}
}
