package tenantcache_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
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

// The change of the keys and its announcement share a round trip. If the first
// must be repeated, a node may meanwhile have fetched the old entry again.
func TestAnAnnouncementThatRanBeforeItsChangeIsRepeated(t *testing.T) {
	t.Parallel()
	for _, cause := range []string{"a forgotten script", "a version that the writer does not know"} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			reader, rdb := s.node(), s.server.Client()
			fixture.Must(t, reader.Bump(promptly(t), "other", cache.PermissionVersion)) // so that Redis knows the scripts
			reader.Warm("acme", 100, "admin")

			repeating, proceed := make(chan struct{}, 10), make(chan struct{})
			rdb.AddHook(beforeSending{"tenant:{acme}:@version", func(cmd redis.Cmder, alone bool) {
				if alone {
					repeating <- struct{}{}
					<-proceed
				} else if cause == "a forgotten script" {
					cmd.Args()[1] = strings.Repeat("0", 40)
				}
			}})
			writer := s.start(steadyConfig(rdb))
			var target cache.Target = cache.PermissionVersion
			if cause != "a forgotten script" {
				target = writer.Roles.Keys(100)
			}
			s.db.Set("acme", 100, "viewer")
			done := make(chan error, 1)
			go func() { done <- writer.Invalidate(promptly(t), "acme", target) }()

			<-repeating
			redistest.Eventually(t, func() bool { return reader.Want("acme", 100, "admin") == cache.FromRedis })
			close(proceed)
			fixture.Must(t, <-done)
			reader.Want("acme", 100, "viewer")
		})
	}
}
