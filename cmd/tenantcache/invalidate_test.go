package main

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

func TestInvalidationsReachEveryNodeAndCoverWhatTheyName(t *testing.T) {
	t.Parallel()
	for line, user101 := range map[string]string{
		"bump acme": "new", "invalidate acme": "new",
		"invalidate acme UserRoles 100": "guest", "invalidate acme --tag role:admin --tag a,b": "guest",
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			d := deploy(t)
			d.warm("globex", 100, "admin")
			link := redistest.NewProxy(t, d.server.Addr)
			deaf := d.start(link.Client(), 3*fixture.Lease)
			deaf.Warm("acme", 100, "admin")
			link.Subscribers().Silence()

			d.ok(strings.Fields(line)...).says("Invalidated on every node").omits("warning")
			deaf.Want("acme", 100, "new")
			d.node.Want("acme", 100, "new")
			d.node.Want("acme", 101, user101)
			d.node.Want("globex", 100, "admin")
		})
	}
}

// loadsOf defines a table on DictVersion, and returns a function that reads a
// key and reports whether that took a load.
func loadsOf[K comparable](d *deployment, table string) func(K) bool {
	var loads atomic.Int64
	t := fixture.Define(d.t, d.node.Cache, cache.Spec[K, string]{
		Name: table, Version: "DictVersion",
		Load: func(context.Context, cache.Tenant, K) (string, error) { loads.Add(1); return "value", nil },
	})
	return func(key K) bool {
		before := loads.Load()
		_, err := t.GetOrCreate(d.t.Context(), "acme", key)
		fixture.Must(d.t, err)
		return loads.Load() > before
	}
}

func TestAMistypedVersionDoesNotPassForARevocation(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	loads := loadsOf[string](d, "Dict")
	loads("gender")
	for range 2 { // the first try must not make the name look real
		d.run("bump", "acme", "DictVersoin").exits(exitFailed).says("nothing was invalidated", "it has: DictVersion, PermissionVersion")
	}
	if loads("gender") {
		t.Error("the typo dropped the entry")
	}
	got := decoded[struct{ Tenant, Version string }](d.ok("bump", "acme", "DictVersion", "--json"))
	if got.Tenant != "acme" || got.Version != "DictVersion" || !loads("gender") {
		t.Errorf("got %+v, or the entry stayed", got)
	}
	d.node.Want("acme", 100, "admin")
}

func TestKeysAreTypedAsTheApplicationHasThem(t *testing.T) {
	t.Parallel()
	type query struct {
		Entity, Filter string
		Page           int
	}
	d := deploy(t)
	long := strings.Repeat("x", 300)
	dict, selects, ids := loadsOf[string](d, "Dict"), loadsOf[query](d, "Select"), loadsOf[[16]byte](d, "Flow")
	for _, c := range []struct {
		loads func() bool
		args  []string
	}{
		{func() bool { return dict("a b:性别%") }, []string{"Dict", "a b:性别%"}},
		{func() bool { return dict(long) }, []string{"Dict", long}},
		{func() bool { return selects(query{"user", "", -1}) }, []string{"Select", "--parts", "--", "user", "", "-1"}},
		{func() bool { return selects(query{"user", "dept:7", 2}) }, []string{"Select", "--encoded", "user:dept%3A7:2"}},
		{func() bool { return ids([16]byte{0: 0xab}) }, []string{"Flow", "ab000000-0000-0000-0000-000000000000"}},
	} {
		c.loads()
		if d.ok(append([]string{"invalidate", "acme"}, c.args...)...).omits("warning"); !c.loads() {
			t.Errorf("%q left the entry", c.args)
		}
	}
	d.ok("invalidate", "acme", "Select", "user", "", "--parts").says("no entry for key user:", "--parts")
	d.ok("invalidate", "acme", "dict", "a").says("no entry of table dict", "Dict, Flow, Select, UserRoles")
}

func TestATenantWithNoKeysIsSaidSoAndStillInvalidated(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	rdb := d.server.Client()
	for i, line := range []string{"bump acme", "bump acme Typo", "invalidate acme UserRoles 7", "invalidate acme --tag t"} {
		uid := int64(i)
		d.warm("acme", uid, "old")
		fixture.Must(t, rdb.Del(t.Context(), rdb.Keys(t.Context(), "app:tenant:*").Val()...).Err())

		got := decoded[struct {
			Whole    bool `json:"whole_tenant"`
			Warnings []string
		}](d.ok(append(strings.Fields(line), "--json")...).says(`tenant acme has no keys under prefix "app:"`))
		if !got.Whole || len(got.Warnings) != 1 {
			t.Errorf("%s: got %+v", line, got)
		}
		d.node.Want("acme", uid, "new")
	}
	for range 2 { // the first try must not make the prefix look real
		d.ok("bump", "acme", "--prefix", "ap:").says(`no keys under prefix "ap:"`)
	}
}

func TestLeaseCoversNodesThatRedisHasForgotten(t *testing.T) {
	t.Parallel()
	const lease = 4 * time.Second // twice the default
	server := redistest.Start(t)
	link := redistest.NewProxy(t, server.Addr)
	d := &deployment{shell: at(t, server.Addr), db: new(fixture.DB)}
	d.node = d.start(link.Client(), lease)
	d.warm("acme", 100, "admin")
	link.Cut()
	fixture.Must(t, server.Client().FlushAll(t.Context()).Err())

	d.ok("bump", "acme", "--lease", fmt.Sprint(lease))
	d.node.Want("acme", 100, "new")
}

func TestAFailedInvalidationExitsNonZero(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	for _, args := range [][]string{{"bump", "acme"}, {"invalidate", "acme", "UserRoles", "100"}} {
		// There is no replica to wait for.
		r := d.run(append(args, "--wait-for-replicas", "1", "--timeout", "300ms", "--json")...).exits(exitFailed).omits("Invalidated")
		if decoded[struct{ Error string }](r).Error == "" {
			t.Errorf("no error in %v", r)
		}
	}
	d.server.Pause()
	d.run("bump", "acme", "--timeout", "100ms").exits(exitFailed).says("cannot use Redis at " + d.server.Addr)
}

// Here the keys have changed, but the nodes have not been told.
func TestAnInvalidationThatCannotBeAnnouncedExitsNonZero(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	fixture.Must(t, d.server.Client().Set(t.Context(), "app:tenantcache:{control}:log", "not a stream", 0).Err())
	fixture.Must(t, d.node.Close())
	d.run("bump", "acme").exits(exitFailed).says("nodes may still serve").omits("Invalidated")
}
