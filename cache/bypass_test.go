package cache_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

const bypassWindow = 20

func (w *world) bypassingNode() *fixture.Node {
	w.cfg.Bypass = &cache.Bypass{Window: bypassWindow}
	return w.node()
}

// readEach reads rows of acme one by one, making them first, and returns how
// many reads the loader answered.
func (w *world) readEach(n *fixture.Node, uids []int64) (loaded int) {
	w.t.Helper()
	for _, uid := range uids {
		w.db.Set("acme", uid, "user")
		if n.Want("acme", uid, "user") == cache.FromLoader {
			loaded++
		}
	}
	return loaded
}

// churn has acme read only new keys, until it is bypassed.
func (w *world) churn(n *fixture.Node) {
	w.t.Helper()
	w.readEach(n, uidRange(1e6, 4*bypassWindow))
	if !n.Bypassed("acme") {
		w.t.Fatal("not bypassed after four windows without a hit")
	}
}

func TestBypassIsOffByDefault(t *testing.T) {
	t.Parallel()
	w := inProcess(t)
	n := w.node()
	w.readEach(n, uidRange(0, 4000))
	if n.Bypassed("acme") {
		t.Error("bypassed")
	}
}

func TestABypassedTenantFillsNoTier(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		n := w.steady().bypassingNode()
		w.churn(n)
		before := n.TenantStats("acme")
		w.readEach(n, uidRange(2e6, 100))
		if after := n.TenantStats("acme"); !after.Bypassing || after.Bypassed-before.Bypassed != 100 || after.Entries > before.Entries {
			t.Errorf("100 bypassed reads led from %+v to %+v", before, after)
		}
		if w.rdb != nil {
			if keys := keysMatching(t, w.rdb, "*:UserRoles:*:2000???"); keys != nil {
				t.Errorf("Redis holds %q", keys)
			}
		}

		w.db.Set("globex", 100, "admin")
		n.Warm("globex", 100, "admin")
		if n.Bypassed("globex") || n.Bypassed("unknown") {
			t.Error("another tenant is bypassed too")
		}
	})
}

func TestBypassedReadsShareALoad(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		n := w.steady().bypassingNode()
		w.churn(n)
		loads, stall := w.db.Loads(), w.db.StallNext()
		first := readInBackground(n, "acme", 100)
		<-stall.Reached
		// Had they loaded by themselves, they would have had the value at once.
		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), fixture.Lease/5)
			_, err := n.Roles.GetOrCreate(ctx, "acme", 100)
			cancel()
			wantError(t, err, context.DeadlineExceeded)
		}
		stall.Release()
		if got := <-first; !got.is("admin") || !n.Bypassed("acme") {
			t.Errorf("got %+v, bypassed: %v", got, n.Bypassed("acme"))
		}
		w.wantLoads(loads + 1)
	})
}

func TestABypassedTenantComesBack(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		n := w.steady().bypassingNode()
		w.churn(n)
		hot := uidRange(0, 10)
		for range 5 { // a rate is taken over some 60 reads
			w.readEach(n, hot)
		}
		if loaded := w.readEach(n, hot); loaded > 0 || n.Bypassed("acme") {
			t.Errorf("on the sixth pass over 10 keys %d were loaded; bypassed: %v", loaded, n.Bypassed("acme"))
		}
	})
}

func TestAColdStartOrABumpDoesNotTrapATenant(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		n := w.bypassingNode()
		// So many that one pass over them looks like churn.
		users := uidRange(0, 8*bypassWindow)
		for _, event := range []string{"a cold start", "a bump"} {
			for range 3 {
				w.readEach(n, users)
			}
			if loaded := w.readEach(n, users); loaded > len(users)/20 || n.Bypassed("acme") {
				t.Fatalf("on the fourth pass after %s %d were loaded; bypassed: %v", event, loaded, n.Bypassed("acme"))
			}
			fixture.Must(t, n.Bump(t.Context(), "acme", cache.PermissionVersion))
		}
	})
}

// readBatch reads absent rows, and returns how many reads missed.
func readBatch(t *testing.T, n *fixture.Node, tenant cache.Tenant, uids []int64) int64 {
	t.Helper()
	before := n.TenantStats(tenant).Misses
	for part := range slices.Chunk(uids, 500) {
		_, err := n.Roles.GetOrCreateMany(t.Context(), tenant, part)
		fixture.Must(t, err)
	}
	return n.TenantStats(tenant).Misses - before
}

// smallNode has little memory, so that few keys are many.
func (w *world) smallNode() *fixture.Node {
	w.cfg.LocalBytes, w.cfg.Bypass = 1<<20, &cache.Bypass{Window: 100}
	return w.steady().node(w.loadMany(func([]int64) {}), func(s *fixture.Spec) { s.NotFoundTTL = time.Hour })
}

func TestAnotherTenantsFloodDoesNotTrapAColdStart(t *testing.T) {
	t.Parallel()
	const flood = 12_000
	n, users := inProcess(t).smallNode(), uidRange(0, 500)
	for pass := range int64(3) {
		readBatch(t, n, "acme", users)
		readBatch(t, n, "noisy", uidRange(pass*flood, flood))
	}
	if missed := readBatch(t, n, "acme", users); missed > int64(len(users)/2) || n.Bypassed("acme") {
		t.Errorf("on the fourth pass over %d keys %d missed; bypassed: %v", len(users), missed, n.Bypassed("acme"))
	}
}

func TestAColdStartDoesNotTrapATenantThatOnlyRedisCanHold(t *testing.T) {
	t.Parallel()
	n, users := onRedis(t).smallNode(), uidRange(0, 12_000)
	for range 3 {
		readBatch(t, n, "acme", users)
	}
	if missed := readBatch(t, n, "acme", users); missed > int64(len(users)/2) || n.Bypassed("acme") {
		t.Errorf("on the fourth pass over %d keys %d missed; bypassed: %v", len(users), missed, n.Bypassed("acme"))
	}
}

func TestATenantAboveTheThresholdIsNotBypassed(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		n := w.steady().bypassingNode()
		for uid := range int64(5 * bypassWindow) { // one read in three hits
			w.readEach(n, []int64{0, 1e6 + uid, 2e6 + uid})
			if n.Bypassed("acme") {
				t.Fatalf("bypassed after %d reads", 3*uid)
			}
		}
	})
}

// Others may be caching what this node bypasses.
func TestABypassedTenantIsStillInvalidated(t *testing.T) {
	t.Parallel()
	w := onRedis(t)
	other, n := w.node(), w.bypassingNode()
	other.Warm("acme", 100, "admin")
	n.Warm("acme", 100, "admin")
	w.churn(n)
	w.db.Set("acme", 100, "viewer")
	fixture.Must(t, n.Roles.Invalidate(t.Context(), "acme", 100))
	other.Want("acme", 100, "viewer")
	n.Want("acme", 100, "viewer")
	redistest.Eventually(t, func() bool { n.Want("acme", 100, "viewer"); return !n.Bypassed("acme") })
}
