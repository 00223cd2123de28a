package cache_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
)

func TestTagsDropOnlyTheirCarriers(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.pair(tagByRole)
		// Another table, on another version.
		spec := fixture.Spec{Name: "Menus", Version: "MenuVersion", Load: w.db.Load}
		tagByRole(&spec)
		tables := []*cache.Table[int64, []fixture.Role]{a.Roles, b.Roles, fixture.Define(t, a.Cache, spec)}
		if b != a {
			tables = append(tables, fixture.Define(t, b.Cache, spec))
		}
		expect := func(tenant cache.Tenant, uid int64, role string) {
			t.Helper()
			for i, table := range tables {
				if got, err := table.GetOrCreate(t.Context(), tenant, uid); err != nil || got[0].Name != role {
					t.Fatalf("table %d, user %d of %s: got %v, %v; want %q", i, uid, tenant, got, err, role)
				}
			}
		}
		w.db.Set("acme", 101, "admin2")
		w.db.Set("globex", 100, "admin")
		expect("acme", 100, "admin")
		expect("acme", 101, "admin2")
		expect("globex", 100, "admin")

		// All rows change, so any entry that is dropped shows it.
		w.db.Set("acme", 100, "new")
		w.db.Set("acme", 101, "new")
		w.db.Set("globex", 100, "new")
		fixture.Must(t, a.InvalidateTags(t.Context(), "acme", "role:admin", "nobody has this"))

		expect("acme", 100, "new")
		expect("acme", 101, "admin2")
		expect("globex", 100, "admin")
		w.wantLoads(2*3 + 2)
	})
}

func TestTagsThroughUpdate(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.pair(tagByRole)
		b.Warm("acme", 100, "admin")
		fixture.Must(t, a.Update(t.Context(), "acme", cache.Tags("role:admin"), func(context.Context) error {
			b.Want("acme", 100, "admin") // a read between begin and commit
			w.db.Set("acme", 100, "viewer")
			return nil
		}))
		b.Want("acme", 100, "viewer")

		// An error does not prove that nothing was committed.
		wantError(t, a.Update(t.Context(), "acme", cache.Tags("role:viewer"), func(context.Context) error {
			w.db.Set("acme", 100, "guest")
			return errDatabase
		}), errDatabase)
		b.Want("acme", 100, "guest")
	})
}

func TestATagInvalidatedDuringTheLoadVoidsIt(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.pair(tagByRole)
		stall := w.db.StallNext()
		slow := readInBackground(b, "acme", 100)
		<-stall.Reached
		w.db.Set("acme", 100, "viewer")
		fixture.Must(t, a.InvalidateTags(t.Context(), "acme", "role:admin"))
		stall.Release()
		<-slow

		for _, n := range []*fixture.Node{a, b} { // a can only find it in Redis
			if got, ok, err := n.Roles.Get(t.Context(), "acme", 100); ok || err != nil {
				t.Fatalf("the voided load left %v, %v", got, err)
			}
		}
		b.Warm("acme", 100, "viewer")
	})
}

func TestAReadAfterATagInvalidationDoesNotWaitForAnOlderLoad(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.pair(tagByRole)
		stall := w.db.StallNext()
		slow := readInBackground(b, "acme", 100)
		<-stall.Reached
		w.db.Set("acme", 100, "viewer")
		fixture.Must(t, a.InvalidateTags(t.Context(), "acme", "role:admin"))

		a.Want("acme", 100, "viewer")
		b.Want("acme", 100, "viewer")
		stall.Release()
		<-slow
		a.Warm("acme", 100, "viewer")
		b.Warm("acme", 100, "viewer")
	})
}

func TestAnotherTagInvalidatedDuringTheLoadLeavesIt(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.pair(tagByRole)
		stall := w.db.StallNext()
		slow := readInBackground(b, "acme", 100)
		<-stall.Reached
		fixture.Must(t, a.InvalidateTags(t.Context(), "acme", "role:viewer"))
		stall.Release()
		<-slow
		b.Warm("acme", 100, "admin")
		w.wantLoads(1)
	})
}

func TestAnyTagDropsAnAbsentRow(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.pair(tagByRole)
		wantError(t, readRoles(a, "acme", 7).err, cache.ErrNotFound)
		wantError(t, readRoles(b, "acme", 7).err, cache.ErrNotFound)
		w.wantLoads(1)
		w.db.Set("acme", 7, "editor")
		fixture.Must(t, a.InvalidateTags(t.Context(), "acme", "role:editor"))
		b.Want("acme", 7, "editor")
		a.Want("acme", 7, "editor")
	})
}

func TestTagsAreText(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		// Some are spelled like the tag set's own members, or like each other escaped.
		tags := []string{"id", "clock", "floor", "t", "a b", "a%20b", "a\nb", "角色", "\xff\x00", "*"}
		a, b := w.pair(func(s *fixture.Spec) {
			s.Tags = func(uid int64, _ []fixture.Role) []string { return tags[uid : uid+1] }
		})
		for uid := range int64(len(tags)) {
			w.db.Set("acme", uid, "old")
			b.Warm("acme", uid, "old")
			w.db.Set("acme", uid, "new")
		}
		for uid, tag := range tags {
			a.Want("acme", int64(uid), "old")
			b.Want("acme", int64(uid), "old")
			fixture.Must(t, a.InvalidateTags(t.Context(), "acme", tag))
			b.Want("acme", int64(uid), "new")
		}
	})
}

func TestTagLimits(t *testing.T) {
	t.Parallel()
	w := inProcess(t)
	long := strings.Repeat("x", cache.MaxTagBytes+1)
	n := w.node(func(s *fixture.Spec) { s.Tags = func(int64, []fixture.Role) []string { return []string{long} } })
	wantError(t, n.InvalidateTags(t.Context(), "acme", "fine", ""), cache.ErrEmptyTag)
	wantError(t, n.InvalidateTags(t.Context(), "acme", long), cache.ErrTooLarge)
	wantError(t, n.InvalidateTags(t.Context(), "", "fine"), cache.ErrNoTenant)

	// Nothing could invalidate it by that tag, so it is not cached.
	n.Want("acme", 100, "admin")
	n.Want("acme", 100, "admin")
	w.wantLoads(2)
	if got := n.Stats().Tables["UserRoles"].TooLarge; got != 2 {
		t.Errorf("TooLarge is %d", got)
	}
}

const acmeTags = "tenant:{acme}:@tags"

func TestLosingTheTagSetOnlyInvalidatesMore(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"before", "after"} {
		t.Run(when+" the invalidation", func(t *testing.T) {
			t.Parallel()
			w := onRedis(t)
			evict := func(now string) {
				if now == when && w.rdb.Del(t.Context(), acmeTags).Val() != 1 {
					t.Fatal("there is no tag set")
				}
			}
			a, b := w.pair(tagByRole)
			a.Want("acme", 100, "admin")
			w.db.Set("acme", 100, "viewer")
			evict("before")
			fixture.Must(t, a.InvalidateTags(t.Context(), "acme", "role:admin"))
			evict("after")

			w.db.Set("acme", 101, "guest")
			b.Want("acme", 101, "guest") // begins a new set, with its clock back at the start
			b.Want("acme", 100, "viewer")
			if from := a.Want("acme", 100, "viewer"); from != cache.FromRedis {
				t.Errorf("caching did not resume: answered from %s", from)
			}
		})
	}
}

func TestPruningTagsOnlyInvalidatesMore(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.pair(tagByRole)
		b.Warm("acme", 100, "admin")
		w.db.Set("acme", 100, "viewer")
		fixture.Must(t, a.InvalidateTags(t.Context(), "acme", "role:admin"))
		for round := range 6 {
			tags := make([]string, 2500)
			for i := range tags {
				tags[i] = fmt.Sprint(round, "/", i)
			}
			fixture.Must(t, a.InvalidateTags(t.Context(), "acme", tags...))
		}
		if w.rdb != nil {
			size, life := w.rdb.ZCard(t.Context(), acmeTags).Val(), w.rdb.PTTL(t.Context(), acmeTags).Val()
			if size == 0 || size > 10_100 || life <= 0 {
				t.Errorf("after 15,000 tags the set has %d members and lives %v", size, life)
			}
		}
		b.Warm("acme", 100, "viewer")
		a.Warm("acme", 100, "viewer")
		w.wantLoads(2)
	})
}
