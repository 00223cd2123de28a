package cache_test

import (
	"context"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

func expiresSoon(s *fixture.Spec) { s.TTL = 100 * time.Millisecond }

func staleOnError(s *fixture.Spec) {
	expiresSoon(s)
	s.StaleOnError = time.Hour
}

// expireAndFail has n load user 100, lets that expire, and breaks the database.
func (w *world) expireAndFail(n *fixture.Node) {
	w.t.Helper()
	n.Want("acme", 100, "admin")
	awaitExpiry(w.t, n, 100)
	w.db.Fail(errDatabase)
}

func wantStale(t *testing.T, n *fixture.Node, role string) cache.Source {
	t.Helper()
	got := readRoles(n, "acme", 100)
	if !got.is(role) || !got.Stale {
		t.Fatalf("got %+v, want a stale %q", got, role)
	}
	return got.Source
}

func TestStaleOnErrorIsOffByDefault(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		n := w.node(expiresSoon)
		w.expireAndFail(n)
		wantError(t, readRoles(n, "acme", 100).err, errDatabase)
	})
}

func TestStaleOnErrorServesUntilTheLoaderIsBack(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.steady().pair(staleOnError)
		w.expireAndFail(a)
		if from := wantStale(t, a, "admin"); from != cache.FromMemory {
			t.Errorf("answered from %s", from)
		}
		if from := wantStale(t, b, "admin"); b != a && from != cache.FromRedis {
			t.Errorf("a node that never had it answered from %s", from)
		}
		if _, ok, _ := b.Roles.Get(t.Context(), "acme", 100); ok {
			t.Error("serving it made the stale entry fresh")
		}
		wantError(t, readRoles(a, "acme", 101).err, errDatabase)
		wantError(t, readRoles(a, "globex", 100).err, errDatabase)

		w.db.Set("acme", 100, "viewer")
		w.db.Fail(nil)
		if got := readRoles(b, "acme", 100); !got.is("viewer") || got.Stale {
			t.Errorf("with the loader back: %+v", got)
		}
	})
}

func TestStaleOnErrorHasAMaximumAge(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		const maxAge = 300 * time.Millisecond
		a, b := w.pair(expiresSoon, func(s *fixture.Spec) { s.StaleOnError = maxAge })
		w.expireAndFail(a)
		// Failing loads, and their claims, must not prolong it.
		for over := time.Now().Add(maxAge); time.Now().Before(over); time.Sleep(maxAge / 10) {
			readRoles(b, "acme", 100)
		}
		wantError(t, readRoles(a, "acme", 100).err, errDatabase)
		wantError(t, readRoles(b, "acme", 100).err, errDatabase)
	})
}

func TestSoftTimeout(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.steady().pair(staleOnError, func(s *fixture.Spec) { s.SoftTimeout = 20 * time.Millisecond })
		a.Want("acme", 100, "admin")
		awaitExpiry(t, a, 100)
		w.db.Set("acme", 100, "viewer")
		stall := w.db.StallNext()
		wantStale(t, a, "admin")
		<-stall.Reached
		wantStale(t, b, "admin")
		w.wantLoads(2)

		// The load went on: no other can have given the new value.
		w.db.Fail(errDatabase)
		stall.Release()
		redistest.Eventually(t, func() bool { return readRoles(a, "acme", 100).is("viewer") })
	})
}

func TestSoftTimeoutWithNothingStaleWaits(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		n := w.node(staleOnError, func(s *fixture.Spec) { s.SoftTimeout = time.Millisecond })
		stall := w.db.StallNext()
		time.AfterFunc(100*time.Millisecond, stall.Release)
		if got := readRoles(n, "acme", 100); !got.is("admin") || got.Stale {
			t.Errorf("got %+v", got)
		}
	})
}

func TestAFreshValueThatStandsInForAFailedLoadIsNotCalledStale(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.pair(func(s *fixture.Spec) { s.StaleOnError = time.Hour })
		w.db.Fail(errDatabase)
		stall := w.db.StallNext()
		failing := readInBackground(a, "acme", 100)
		<-stall.Reached
		w.db.Fail(nil)
		fixture.Must(t, b.Roles.Invalidate(t.Context(), "acme", 100)) // so that b loads by itself
		b.Want("acme", 100, "admin")
		stall.Release()
		if got := <-failing; !got.is("admin") || got.Stale || got.Source == cache.FromLoader {
			t.Errorf("got %+v", got)
		}
	})
}

func TestNothingStaleAfterAnInvalidation(t *testing.T) {
	eachRevocation(t, func(t *testing.T, w *world, revoke func(*fixture.Node)) {
		a, b := w.pair(staleOnError, tagByRole)
		w.expireAndFail(b)
		wantStale(t, a, "admin")
		wantStale(t, b, "admin")

		// This load began before the invalidation, and fails after it.
		stall := w.db.StallNext()
		during := readInBackground(b, "acme", 100)
		<-stall.Reached
		revoke(a)
		stall.Release()
		wantError(t, (<-during).err, errDatabase)

		wantError(t, readRoles(a, "acme", 100).err, errDatabase)
		wantError(t, readRoles(b, "acme", 100).err, errDatabase)
	})
}

func TestNothingStaleOnANodeThatMissedTheInvalidation(t *testing.T) {
	t.Parallel()
	w := onRedis(t)
	reader, link := w.linked(staleOnError)
	w.expireAndFail(reader)
	wantStale(t, reader, "admin")
	link.Cut()
	fixture.Must(t, w.node(staleOnError).Roles.Invalidate(t.Context(), "acme", 100))
	wantError(t, readRoles(reader, "acme", 100).err, errDatabase)

	link.Heal()
	redistest.Eventually(t, func() bool { return reader.Health().OK })
	wantError(t, readRoles(reader, "acme", 100).err, errDatabase)
}

func TestNothingStaleInsideALoader(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		n := w.node(staleOnError)
		menus := fixture.Define(t, n.Cache, fixture.Spec{Name: "Menus", Load: n.Roles.GetOrCreate})
		w.expireAndFail(n)
		wantStale(t, n, "admin")
		_, err := menus.GetOrCreate(t.Context(), "acme", 100)
		wantError(t, err, errDatabase)
	})
}

func TestNothingStalePastTTLFor(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.pair(func(s *fixture.Spec) {
			s.StaleOnError = time.Hour
			s.TTLFor = func(int64, []fixture.Role) time.Duration { return 100 * time.Millisecond }
		})
		w.expireAndFail(a)
		wantError(t, readRoles(a, "acme", 100).err, errDatabase)
		wantError(t, readRoles(b, "acme", 100).err, errDatabase)
	})
}

func TestNothingStaleOnceTheRowIsKnownToBeGone(t *testing.T) {
	t.Parallel()
	for name, notFoundTTL := range map[string]time.Duration{"absence cached": 0, "absence not cached": -1} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, w *world) {
				a, b := w.pair(staleOnError, func(s *fixture.Spec) { s.NotFoundTTL = notFoundTTL })
				a.Want("acme", 100, "admin")
				awaitExpiry(t, a, 100)
				w.db.Set("acme", 100, "")
				wantError(t, readRoles(a, "acme", 100).err, cache.ErrNotFound)
				awaitExpiry(t, a, 100)
				w.db.Fail(errDatabase)
				wantError(t, readRoles(a, "acme", 100).err, errDatabase)
				wantError(t, readRoles(b, "acme", 100).err, errDatabase)
			})
		})
	}
}

func TestStaleInBatches(t *testing.T) {
	t.Parallel()
	for _, loader := range []string{"Load", "LoadMany"} {
		t.Run(loader, func(t *testing.T) {
			bothWays(t, func(t *testing.T, w *world) {
				changes := []func(*fixture.Spec){staleOnError}
				if loader == "LoadMany" {
					changes = append(changes, w.loadMany(func([]int64) {}))
				}
				a, b := w.pair(changes...)
				w.db.Set("acme", 101, "viewer")
				a.Want("acme", 101, "viewer")
				awaitExpiry(t, a, 101)
				w.expireAndFail(a)

				got, err := b.Roles.ReadMany(t.Context(), "acme", []int64{100, 101})
				if err != nil || len(got) != 2 || !got[100].Stale || !got[101].Stale || got[101].Value[0].Name != "viewer" {
					t.Fatalf("got %+v, %v", got, err)
				}
				// Left out of the map, the revoked key would pass for an absent row.
				fixture.Must(t, a.Roles.Invalidate(t.Context(), "acme", 101))
				_, err = b.Roles.GetOrCreateMany(t.Context(), "acme", []int64{100, 101})
				wantError(t, err, errDatabase)
			})
		})
	}
}

func TestACallerWhoGivesUpGetsItsOwnError(t *testing.T) {
	t.Parallel()
	w := inProcess(t)
	n := w.node(staleOnError)
	w.expireAndFail(n)
	stall := w.db.StallNext()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-stall.Reached
		cancel()
	}()
	_, err := n.Roles.Read(ctx, "acme", 100)
	wantError(t, err, context.Canceled)
}

func TestServeWhileRedisIsAway(t *testing.T) {
	t.Parallel()
	w := onRedis(t)
	reader, link := w.linked(func(s *fixture.Spec) { s.ServeWhileRedisIsAway = true })
	strict := fixture.Define(t, reader.Cache, fixture.Spec{Name: "Strict", Load: w.db.Load})
	derived := fixture.Define(t, reader.Cache, fixture.Spec{Name: "Derived", Load: reader.Roles.GetOrCreate})
	_, err := strict.GetOrCreate(t.Context(), "acme", 100)
	fixture.Must(t, err)
	redistest.Eventually(t, func() bool {
		got := readRoles(reader, "acme", 100)
		return got.Source == cache.FromMemory && !got.Stale
	})

	link.Cut()
	w.db.Set("acme", 100, "viewer")
	fixture.Must(t, w.node().Bump(t.Context(), "acme", cache.PermissionVersion))
	if from := wantStale(t, reader, "admin"); from != cache.FromMemory {
		t.Errorf("answered from %s", from)
	}
	for _, table := range []*cache.Table[int64, []fixture.Role]{strict, derived} {
		if got, err := table.GetOrCreate(t.Context(), "acme", 100); err != nil || got[0].Name != "viewer" {
			t.Errorf("a table without the setting got %v, %v", got, err)
		}
	}

	link.Heal()
	redistest.Eventually(t, func() bool {
		got := readRoles(reader, "acme", 100)
		if !got.Stale && !got.is("viewer") {
			t.Fatalf("got %+v, not marked stale", got)
		}
		return !got.Stale
	})
}

func TestServeWhileRedisIsAwayHeedsItsOwnNodeAndTheTTL(t *testing.T) {
	t.Parallel()
	w := onRedis(t)
	n, link := w.linked(func(s *fixture.Spec) {
		s.ServeWhileRedisIsAway = true
		s.TTLFor = func(_ int64, roles []fixture.Role) time.Duration {
			if roles[0].Name == "temp" {
				return 100 * time.Millisecond
			}
			return time.Hour
		}
	})
	w.db.Set("acme", 101, "temp")
	n.Want("acme", 101, "temp")
	n.Warm("acme", 100, "admin")
	link.Cut()
	awaitExpiry(t, n, 101)

	w.db.Set("acme", 100, "viewer")
	wantError(t, n.Roles.Invalidate(t.Context(), "acme", 100), cache.ErrNotConfirmed)
	n.Want("acme", 100, "viewer")
}
