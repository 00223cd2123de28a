package cache_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// A directory lists the users of a world.
type directory struct {
	db     *fixture.DB
	mu     sync.Mutex
	uids   map[cache.Tenant][]int64
	listed func() error // if set, called after the rows were read
	madeUp atomic.Int64
}

func newDirectory(w *world) *directory {
	return &directory{db: w.db, uids: map[cache.Tenant][]int64{"acme": {100}}}
}

func (d *directory) add(tenant cache.Tenant, uid int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.db.Set(tenant, uid, "new")
	d.uids[tenant] = append(d.uids[tenant], uid)
}

func (d *directory) afterListing(fn func() error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.listed = fn
}

func (d *directory) lists(s *fixture.Spec) {
	s.ListKeys = func(_ context.Context, tenant cache.Tenant) ([]int64, error) {
		d.mu.Lock()
		uids, listed := slices.Clone(d.uids[tenant]), d.listed
		d.mu.Unlock()
		if listed != nil {
			return uids, listed()
		}
		return uids, nil
	}
}

// probe asks n for an id that was never asked for, and reports whether the
// filter answered.
func (d *directory) probe(t *testing.T, n *fixture.Node) bool {
	t.Helper()
	before := n.TenantStats("acme").Filtered
	wantError(t, readRoles(n, "acme", d.madeUp.Add(-1)).err, cache.ErrNotFound)
	return n.TenantStats("acme").Filtered > before
}

func (d *directory) awaitFilter(t *testing.T, nodes ...*fixture.Node) {
	t.Helper()
	for _, n := range nodes {
		redistest.Eventually(t, func() bool { return d.probe(t, n) })
	}
}

func TestMadeUpKeysReachNeitherRedisNorTheLoader(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		d, existing := newDirectory(w), uidRange(1000, 1000)
		for _, uid := range existing {
			d.add("acme", uid)
		}
		d.add("globex", 5)
		n := w.steady().node(d.lists, w.loadMany(func([]int64) {}))
		d.awaitFilter(t, n)

		const madeUp = 5000
		loads, before := w.db.Loads(), n.TenantStats("acme").Filtered
		for _, uid := range uidRange(1e6, madeUp) {
			wantError(t, readRoles(n, "acme", uid).err, cache.ErrNotFound)
		}
		if loads, filtered := w.db.Loads()-loads, n.TenantStats("acme").Filtered-before; loads > madeUp/100 || filtered != int64(madeUp-loads) {
			t.Errorf("of %d made-up ids, %d were loaded and %d filtered", madeUp, loads, filtered)
		}
		if w.rdb != nil {
			if misses := w.server.Info("keyspace_misses"); misses == "" || len(misses) > 3 {
				t.Errorf("Redis counted %q misses", misses)
			}
		}

		got, err := n.Roles.GetOrCreateMany(t.Context(), "acme", append(existing, -1e6))
		if err != nil || len(got) != len(existing) {
			t.Errorf("found %d of %d real rows: %v", len(got), len(existing), err)
		}
		n.Want("globex", 5, "new")
	})
}

func TestTheFilterHidesNoNewRow(t *testing.T) {
	t.Parallel()
	for name, targets := range map[string]func(*fixture.Node) []cache.Target{
		"key":           func(n *fixture.Node) []cache.Target { return []cache.Target{n.Roles.Keys(7)} },
		"version":       func(*fixture.Node) []cache.Target { return []cache.Target{cache.PermissionVersion} },
		"tag":           func(*fixture.Node) []cache.Target { return []cache.Target{cache.Tags("role:new")} },
		"tenant":        func(*fixture.Node) []cache.Target { return []cache.Target{cache.WholeTenant()} },
		"one huge call": func(n *fixture.Node) []cache.Target { return []cache.Target{n.Roles.Keys(uidRange(0, 10_001)...)} },
		"the last of over 10,000 keys": func(n *fixture.Node) (all []cache.Target) {
			for part := range slices.Chunk(uidRange(1e6, 10_500), 1500) {
				all = append(all, n.Roles.Keys(part...))
			}
			return append(all, n.Roles.Keys(7))
		},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, w *world) {
				d := newDirectory(w)
				a, b := w.pair(d.lists, tagByRole)
				d.awaitFilter(t, a, b)
				wantError(t, readRoles(b, "acme", 7).err, cache.ErrNotFound)

				all := targets(a)
				for i, target := range all {
					if i == len(all)-1 {
						d.add("acme", 7)
					}
					fixture.Must(t, a.Invalidate(t.Context(), "acme", target))
					d.probe(t, b) // a filter in use is not dropped for its age
				}
				b.Want("acme", 7, "new")
				d.awaitFilter(t, a, b)
				a.Want("acme", 7, "new")
			})
		})
	}
}

func TestTheFilterHidesNoRowAddedWhileItIsBuilt(t *testing.T) {
	t.Parallel()
	for _, build := range []string{"first", "again"} {
		for name, target := range map[string]func(*fixture.Node) cache.Target{
			"key":     func(n *fixture.Node) cache.Target { return n.Roles.Keys(7) },
			"version": func(*fixture.Node) cache.Target { return cache.PermissionVersion },
		} {
			t.Run(build+"/"+name, func(t *testing.T) {
				bothWays(t, func(t *testing.T, w *world) {
					d := newDirectory(w)
					a, b := w.pair(d.lists)
					if build == "again" {
						d.awaitFilter(t, b)
					}
					var reached atomic.Bool
					release := make(chan struct{})
					d.afterListing(func() error {
						reached.Store(true)
						<-release
						return nil
					})
					fixture.Must(t, a.InvalidateTenant(t.Context(), "acme"))
					redistest.Eventually(t, func() bool { d.probe(t, b); return reached.Load() })
					b.Want("acme", 100, "admin") // reads do not wait for the listing

					d.add("acme", 7)
					fixture.Must(t, a.Invalidate(t.Context(), "acme", target(a)))
					close(release)
					d.awaitFilter(t, b)
					b.Want("acme", 7, "new")
				})
			})
		}
	}
}

func TestTheFilterHidesNoRowAfterAMissedMessage(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*redistest.Proxy){
		"lost message": func(p *redistest.Proxy) { p.Subscribers().Silence() },
		"cut-off node": func(p *redistest.Proxy) { p.Cut() },
	} {
		for _, flush := range []bool{false, true} {
			t.Run(name+map[bool]string{true: ", log lost"}[flush], func(t *testing.T) {
				t.Parallel()
				w := onRedis(t)
				d := newDirectory(w)
				reader, link := w.linked(d.lists)
				d.awaitFilter(t, reader)
				fault(link)
				d.add("acme", 7)
				d.add("acme", 8)
				fixture.Must(t, w.node().Roles.Invalidate(t.Context(), "acme", 7, 8))
				reader.Want("acme", 7, "new")

				if flush {
					fixture.Must(t, w.rdb.FlushAll(t.Context()).Err())
				}
				link.Heal()
				d.awaitFilter(t, reader)
				reader.Want("acme", 8, "new")
			})
		}
	}
}

func TestReadsGoOnWhenListKeysFails(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func() error{
		"error": func() error { return errDatabase },
		"panic": func() error { panic("in ListKeys") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := inProcess(t)
			d := newDirectory(w)
			var listings atomic.Int32
			d.afterListing(func() error { listings.Add(1); return fail() })
			n := w.node(d.lists)
			redistest.Eventually(t, func() bool { d.probe(t, n); return listings.Load() > 0 })
			for range 200 {
				if d.probe(t, n) {
					t.Fatal("a failed listing was used")
				}
			}
			if got := listings.Load(); got > 20 {
				t.Errorf("%d listings for 200 reads", got)
			}
			n.Want("acme", 100, "admin")
			d.afterListing(nil)
			d.awaitFilter(t, n)
		})
	}
}
