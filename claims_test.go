package tenantcache_test

import (
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

func TestEightNodesOfFiftyCallersMakeOneLoad(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var nodes []*fixture.Node
	for range 8 {
		nodes = append(nodes, s.node())
	}
	stall := s.db.StallNext()
	var reads []*future[string]
	for range 50 {
		for _, n := range nodes {
			reads = append(reads, beginRead(t.Context(), t, n, 100))
		}
	}
	for _, n := range nodes {
		waitMisses(t, n, 50)
	}
	stall.Release()
	for _, read := range reads {
		wantEqual(t, read.get(), "admin")
	}
	s.wantLoads(1)
}

func TestAClaimIsShortAndExtendedWhileItsLoadRuns(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	cfg := fixture.Config(s.server.Client())
	cfg.Lease = 2 * time.Second
	holder, other := s.start(cfg), s.node()
	slow, stall := s.stalledRead(holder)
	claim := s.key("*:UserRoles:*")
	for end := time.Now().Add(cfg.Lease * 3 / 2); time.Now().Before(end); time.Sleep(cfg.Lease / 10) {
		if left := s.rdb.PTTL(t.Context(), claim).Val(); left <= 0 || left > cfg.Lease {
			t.Fatalf("the claim has %v left, want up to a lease", left)
		}
	}
	waiting := beginRead(t.Context(), t, other, 100)
	waitMisses(t, other, 1)
	stall.Release()
	wantEqual(t, slow.get(), "admin")
	wantEqual(t, waiting.get(), "admin")
	s.wantLoads(1)
}

func TestADeadHoldersClaimPassesOn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	holder, link := s.linked(fixture.Config)
	s.stalledRead(holder)
	link.Cut()
	wantFrom(t, s.node(), "acme", 100, "admin", cache.FromLoader)
	// Had the second node merely given up waiting, it could not have stored.
	wantFrom(t, s.node(), "acme", 100, "admin", cache.FromRedis)
}

func TestTheWaitForAClaimIsCapped(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.stalledRead(s.node())
	cfg := steadyConfig(s.server.Client())
	cfg.LoadTimeout = 4 * time.Second
	wantFrom(t, s.start(cfg), "acme", 100, "admin", cache.FromLoader)
}

func TestAFailedLoadGivesItsClaimUp(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.db.Fail(errDatabase)
	wantErr(t, errOf(roleOf(t.Context(), s.node(), "acme", 100)), errDatabase)
	s.db.Fail(nil)
	wantFrom(t, s.node(), "acme", 100, "admin", cache.FromLoader)
	wantFrom(t, s.node(), "acme", 100, "admin", cache.FromRedis)
}

func TestABatchLoadsItsOwnClaimsBeforeItWaitsForOthers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b := newBatchTable(t, s.node()), newBatchTable(t, s.node())
	release := a.stallNext()
	half := a.begin(userIDs(1, 6)...)
	a.waitCalls(1)
	whole := b.begin(userIDs(1, 11)...)
	b.waitCalls(1)
	b.wantCalls(userIDs(6, 11))
	redistest.Eventually(t, func() bool {
		_, cached, err := a.Get(t.Context(), "acme", 10)
		return cached && err == nil
	})

	release()
	wantDoubles(t, half.get(), userIDs(1, 6)...)
	wantDoubles(t, whole.get(), userIDs(1, 11)...)
	b.wantCalls(userIDs(6, 11))
}

func TestANearDeadlineShortensTheWaitForAClaim(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.stalledRead(s.node())
	other := s.node()
	wantEqual(t, beginRead(within(t, 4*time.Second), t, other, 100).get(), "admin")
}

// A node that has not heard of a new version must learn of it from its claim,
// or it would take what an older load has stored under the old one.
func TestAWaiterTakesNothingStoredUnderAnEarlierVersion(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	holder, waiter := s.node(), s.node()
	stall := s.db.StallNext()
	older := beginRead(promptly(t), t, holder, 100)
	<-stall.Reached
	waiting := beginRead(promptly(t), t, waiter, 100)
	redistest.Eventually(t, func() bool { return waiter.TenantStats("acme").Misses == 1 })

	s.db.Set("acme", 100, "viewer")
	fixture.Must(t, s.rdb.Incr(t.Context(), "tenant:{acme}:PermissionVersion").Err()) // a bump, not yet announced
	stall.Release()
	wantEqual(t, older.get(), "admin")
	wantEqual(t, waiting.get(), "viewer")
}
