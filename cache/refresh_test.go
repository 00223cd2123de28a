package cache_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// refreshAhead makes the second half of an entry's life its time to refresh,
// and long enough for a busy machine.
func refreshAhead(s *fixture.Spec) {
	s.TTL, s.MinTTL, s.RefreshAhead = 4*time.Second, 4*time.Second, time.Minute
}

// keepHot reads user 100 on nodes until done, and fails if any read loads.
func keepHot(t *testing.T, done func(outcome) bool, nodes ...*fixture.Node) {
	t.Helper()
	redistest.Eventually(t, func() bool {
		all := true
		for _, n := range nodes {
			got := readRoles(n, "acme", 100)
			if got.err != nil || got.Source == cache.FromLoader || got.Stale {
				t.Fatalf("a read of a hot key got %+v", got)
			}
			all = done(got) && all
		}
		return all
	})
}

func TestRefreshAheadLoadsOnceAndNobodyWaits(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.steady().pair(refreshAhead)
		begun := time.Now()
		a.Want("acme", 100, "admin")
		w.db.Set("acme", 100, "viewer")
		stall := w.db.StallNext()
		keepHot(t, func(outcome) bool { return isClosed(stall.Reached) }, a, b)
		if age := time.Since(begun); age < 1900*time.Millisecond {
			t.Errorf("refreshed at an age of %v, in the first half of its life", age)
		}

		// Both nodes take it up, and a third finds the old entry behind the claim.
		keepHot(t, func(outcome) bool { return a.TenantStats("acme").Refreshes > 0 && b.TenantStats("acme").Refreshes > 0 }, a, b)
		if w.rdb != nil {
			w.node(refreshAhead).Want("acme", 100, "admin")
		}
		stall.Release()
		keepHot(t, func(got outcome) bool { return got.is("viewer") }, a, b)
		w.wantLoads(2)
	})
}

func TestRefreshAheadLeavesUnreadEntriesAndBatchesTheRest(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		var mu sync.Mutex
		var batches [][]int64
		a, b := w.steady().pair(refreshAhead, w.loadMany(func(uids []int64) {
			mu.Lock()
			defer mu.Unlock()
			batches = append(batches, slices.Clone(uids))
		}))
		all := uidRange(0, 40)
		hot := all[:20]
		setAll := func(role string) {
			for _, uid := range all {
				w.db.Set("acme", uid, role)
			}
		}
		setAll("old")
		_, err := a.Roles.GetOrCreateMany(t.Context(), "acme", all)
		fixture.Must(t, err)
		setAll("new")

		redistest.Eventually(t, func() bool {
			fresh := 0
			for _, n := range []*fixture.Node{a, b} {
				got, err := n.Roles.ReadMany(t.Context(), "acme", hot)
				fixture.Must(t, err)
				for uid, r := range got {
					if r.Source == cache.FromLoader {
						t.Fatalf("the read of user %d waited for a load", uid)
					}
					if r.Value[0].Name == "new" {
						fresh++
					}
				}
			}
			return fresh == 2*len(hot)
		})
		mu.Lock()
		defer mu.Unlock()
		if refreshed := slices.Sorted(slices.Values(slices.Concat(batches[1:]...))); !slices.Equal(refreshed, hot) || len(batches) > 5 {
			t.Errorf("refreshed %v, want each hot key once, in a few batches", batches[1:])
		}
	})
}

func TestARefreshThatRacesAnInvalidationLoses(t *testing.T) {
	eachRevocation(t, func(t *testing.T, w *world, revoke func(*fixture.Node)) {
		a, b := w.pair(refreshAhead, tagByRole)
		b.Want("acme", 100, "admin")
		stall := w.db.StallNext()
		keepHot(t, func(outcome) bool { return isClosed(stall.Reached) }, b)

		w.db.Set("acme", 100, "viewer")
		revoke(a)
		stall.Release()

		// Nothing tells when the refresh has ended, so look for a while.
		for range 20 {
			for _, n := range []*fixture.Node{a, b} {
				if got, ok, _ := n.Roles.Get(t.Context(), "acme", 100); ok && got[0].Name == "admin" {
					t.Fatal("the refresh brought the revoked entry back")
				}
			}
			time.Sleep(10 * time.Millisecond)
		}
		a.Warm("acme", 100, "viewer")
		b.Warm("acme", 100, "viewer")
	})
}

func TestAFailingRefreshKeepsTheEntryUntilItExpires(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		n := w.steady().node(refreshAhead)
		n.Want("acme", 100, "admin")
		w.db.Fail(errDatabase)
		keepHot(t, func(outcome) bool { return n.TenantStats("acme").LoadErrors > 0 }, n)
		n.Want("acme", 100, "admin")
		if w.rdb != nil {
			w.node().Want("acme", 100, "admin")
		}

		var last outcome
		redistest.Eventually(t, func() bool { last = readRoles(n, "acme", 100); return !last.is("admin") })
		wantError(t, last.err, errDatabase)
		if loads := w.db.Loads(); loads > 8 {
			t.Errorf("%d loads: a failing refresh must not be tried on each read", loads)
		}
	})
}

func TestAPanickingRefreshIsTriedAgain(t *testing.T) {
	t.Parallel()
	w := inProcess(t)
	n := w.node(refreshAhead, func(s *fixture.Spec) {
		s.Load = func(ctx context.Context, tenant cache.Tenant, uid int64) ([]fixture.Role, error) {
			roles, err := w.db.Load(ctx, cache.TenantFrom(ctx), uid)
			if w.db.Loads() == 2 {
				panic("in the background, for " + tenant)
			}
			return roles, err
		}
	})
	n.Want("acme", 100, "admin")
	w.db.Set("acme", 100, "viewer")
	keepHot(t, func(got outcome) bool { return got.is("viewer") }, n)
	w.wantLoads(3)
}
