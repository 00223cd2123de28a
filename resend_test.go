package tenantcache_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
)

func TestEveryScriptMayRunTwice(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	node := func() *fixture.Node {
		rdb := s.server.Client()
		rdb.AddHook(sendTwice{})
		return s.start(steadyConfig(rdb))
	}
	a, b := node(), node()
	s.revokeEverywhere(a, b, "acme")
	fixture.Must(t, a.Update(promptly(t), "acme", cache.PermissionVersion, s.commit("owner")))
	b.Want("acme", 100, "owner")
	s.wantLoads(5)
}

func TestAStoreThatArrivesAfterAnInvalidation(t *testing.T) {
	eachRevocation(t, func(t *testing.T, revoke func(*fixture.Node) error) {
		s := newSite(t)
		writer := s.node()
		reader, link := s.linked(steadyConfig)
		s.db.Set("acme", 1, "guest")
		reader.Want("acme", 1, "guest") // so that Redis knows the scripts
		deliver := link.LateRequest("acme:admin")
		reader.Want("acme", 100, "admin")
		s.db.Set("acme", 100, "viewer")
		fixture.Must(t, revoke(writer))

		deliver()
		writer.Want("acme", 100, "viewer")
		reader.Want("acme", 100, "viewer")
	})
}

func TestRequestsThatArriveAgainLater(t *testing.T) {
	t.Parallel()
	// The node has read "admin", and is cut off from announcements.
	setUp := func(t *testing.T) (s *site, n *fixture.Node, replay func(run []any), runs [][]any) {
		s = newSite(t)
		var recorded func() [][]any
		n, link := s.linked(func(rdb redis.UniversalClient) cache.Config {
			recorded = recordScripts(rdb.(*redis.Client))
			return steadyConfig(rdb)
		})
		n.Want("acme", 100, "admin")
		fixture.Must(t, n.Update(promptly(t), "acme", cache.PermissionVersion, s.commit("admin")))
		n.Warm("acme", 100, "admin")
		link.Subscribers().Silence()
		return s, n, func(run []any) { fixture.Must(t, s.rdb.Do(t.Context(), run...).Err()) }, recorded()
	}

	t.Run("bring no value back", func(t *testing.T) {
		t.Parallel()
		s, _, replay, runs := setUp(t)
		entry := s.rdb.Keys(t.Context(), "*:UserRoles:*").Val()
		fixture.Must(t, s.rdb.Del(t.Context(), entry...).Err()) // as Invalidate does
		s.db.Set("acme", 100, "viewer")
		// Those that touch entries: the claims and the stores, in both orders.
		runs = slices.DeleteFunc(runs, func(run []any) bool {
			return !slices.ContainsFunc(entry, func(key string) bool { return slices.ContainsFunc(run, func(arg any) bool { return arg == key }) })
		})
		if len(runs) < 4 {
			t.Fatalf("recorded %d claims and stores, want two of each", len(runs))
		}
		for _, run := range slices.Backward(runs) {
			replay(run)
		}
		for _, run := range runs {
			replay(run)
		}
		cfg := steadyConfig(s.server.Client())
		cfg.LoadTimeout = 4 * time.Second // which shortens the wait for the claim that nobody holds
		s.start(cfg).Want("acme", 100, "viewer")
	})

	t.Run("end no lease", func(t *testing.T) {
		t.Parallel()
		s, reader, replay, runs := setUp(t)
		writer := s.node()
		for _, run := range slices.Backward(runs) {
			replay(run)
		}
		s.db.Set("acme", 100, "viewer")
		// The reader cannot acknowledge, so this must wait, or else be safe.
		if err := writer.Bump(within(t, time.Second), "acme", cache.PermissionVersion); err != nil {
			wantErr(t, err, context.DeadlineExceeded)
		} else {
			reader.Want("acme", 100, "viewer")
		}
		fixture.Must(t, reader.Close()) // or the writer's Close would wait for it too
	})
}
