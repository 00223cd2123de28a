// The six promises, as black-box tests on real Redis, and the key layout.
// docs/guarantees.md states them in words.
package tenantcache_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// twoNodes is a writer, and a reader whose link to Redis can be tampered with.
// Both have "admin" in memory for user 100 of acme.
type twoNodes struct {
	db             *fixture.DB
	server         *redistest.Server
	link           *redistest.Proxy
	writer, reader *fixture.Node
}

func startTwoNodes(t *testing.T, lease time.Duration) *twoNodes {
	t.Helper()
	w := &twoNodes{db: new(fixture.DB), server: redistest.Start(t)}
	w.link = redistest.NewProxy(t, w.server.Addr)
	w.db.Set("acme", 100, "admin")
	tagged := func(s *fixture.Spec) {
		s.Tags = func(_ int64, roles []fixture.Role) []string { return []string{"role:" + roles[0].Name} }
	}
	cfg := fixture.Config(w.server.Client())
	cfg.Lease = lease
	w.writer = fixture.Start(t, cfg, w.db, tagged)
	cfg.Redis, cfg.RedisTimeout = w.link.Client(), 0
	w.reader = fixture.Start(t, cfg, w.db, tagged)
	// The first invalidation on a new Redis waits out a lease.
	fixture.Must(t, w.writer.InvalidateTenant(t.Context(), "other"))
	w.writer.Warm("acme", 100, "admin")
	w.reader.Warm("acme", 100, "admin")
	return w
}

func TestPromise1RevokedMeansRevoked(t *testing.T) {
	t.Parallel()
	ctx := context.Background()
	revocations := map[string]func(*fixture.Node) error{
		"Bump":             func(n *fixture.Node) error { return n.Bump(ctx, "acme", cache.PermissionVersion) },
		"Invalidate":       func(n *fixture.Node) error { return n.Roles.Invalidate(ctx, "acme", 100) },
		"InvalidateTenant": func(n *fixture.Node) error { return n.InvalidateTenant(ctx, "acme") },
		"InvalidateTags":   func(n *fixture.Node) error { return n.InvalidateTags(ctx, "acme", "role:admin") },
	}
	faults := map[string]func(*twoNodes) error{
		"no fault":      func(*twoNodes) error { return nil },
		"lost messages": func(w *twoNodes) error { w.link.Subscribers().Silence(); return nil },
		"cut-off node":  func(w *twoNodes) error { w.link.Cut(); return nil },
		"flushed Redis": func(w *twoNodes) error {
			w.link.Hold() // so that the reader does not notice
			return w.server.Client().FlushAll(ctx).Err()
		},
		"full Redis": func(w *twoNodes) error { return w.server.Client().ConfigSet(ctx, "maxmemory", "1").Err() },
	}
	for how, revoke := range revocations {
		for fault, inject := range faults {
			t.Run(how+"/"+fault, func(t *testing.T) {
				t.Parallel()
				w := startTwoNodes(t, fixture.Lease)
				fixture.Must(t, inject(w))

				w.db.Set("acme", 100, "viewer")
				fixture.Must(t, revoke(w.writer))

				w.reader.Want("acme", 100, "viewer")
				w.writer.Want("acme", 100, "viewer")
				w.link.Release()
				w.link.Heal()
				w.reader.Warm("acme", 100, "viewer")
			})
		}
	}
}

func TestPromise2AnInvalidationWaitsAtMostOneLease(t *testing.T) {
	t.Parallel()
	// The limits tell "no lease", "one lease" and "more" apart, not fast from slow.
	const lease = 3 * time.Second
	w := startTwoNodes(t, lease)
	bump := func(limit time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		return w.writer.Bump(ctx, "acme", cache.PermissionVersion)
	}
	if err := bump(lease / 2); err != nil {
		t.Fatalf("with every node alive, it waited for a lease: %v", err)
	}
	w.link.Silence()
	if err := bump(lease + lease/2); err != nil {
		t.Fatalf("with a node cut off, it waited for more than a lease: %v", err)
	}
	if w.reader.Health().Backends[0].Leased {
		t.Fatal("it returned while the cut-off node still held its lease")
	}
	if err := bump(lease / 2); err != nil {
		t.Fatalf("it waited again for a lease that had run out: %v", err)
	}
}

func TestPromise3LostWritesHeal(t *testing.T) {
	t.Parallel()
	w := startTwoNodes(t, fixture.Lease)
	fixture.Must(t, w.server.Client().Save(t.Context()).Err())
	w.db.Set("acme", 100, "viewer")
	fixture.Must(t, w.writer.Roles.Invalidate(t.Context(), "acme", 100))

	w.server.Restart() // with "admin" back, under the current version

	// A node that starts now has never heard of the invalidation.
	late := fixture.Start(t, fixture.Config(w.server.Client()), w.db, func(s *fixture.Spec) {
		s.Tags = func(int64, []fixture.Role) []string { return nil }
	})
	late.Warm("acme", 100, "viewer")
	time.Sleep(fixture.Lease) // after which a lease can only be the new server's
	for _, n := range []*fixture.Node{w.writer, w.reader} {
		redistest.Eventually(t, func() bool { return n.Health().OK })
		n.Warm("acme", 100, "viewer")
	}
}

func TestPromise4TenantsNeverMeet(t *testing.T) {
	t.Parallel()
	server, db := redistest.Start(t), new(fixture.DB)
	a := fixture.Start(t, fixture.Config(server.Client()), db)
	b := fixture.Start(t, fixture.Config(server.Client()), db)
	tenants := []cache.Tenant{"t1", "t10", "T1", "t1 ", "t1}", "{t1}", "t1%7D", "t1:UserRoles", "*", "租户", "\xff\x00\n"}

	// Each tenant's load is still running when the next asks for the same user.
	var stalls []*fixture.Stall
	var readers sync.WaitGroup
	for _, tenant := range tenants {
		db.Set(tenant, 100, "of "+string(tenant))
		stall := db.StallNext()
		readers.Go(func() {
			if roles, err := a.Roles.GetOrCreate(t.Context(), tenant, 100); err != nil || roles[0].Name != "of "+string(tenant) {
				t.Errorf("%q got %v, %v", tenant, roles, err)
			}
		})
		<-stall.Reached
		stalls = append(stalls, stall)
	}
	for _, stall := range stalls {
		stall.Release()
	}
	readers.Wait()

	fixture.Must(t, a.InvalidateTenant(t.Context(), "t1"))
	for _, tenant := range tenants {
		a.Warm(tenant, 100, "of "+string(tenant))
		b.Warm(tenant, 100, "of "+string(tenant))
	}
	if _, err := a.Roles.GetOrCreate(t.Context(), cache.TenantFrom(t.Context()), 100); !errors.Is(err, cache.ErrNoTenant) {
		t.Errorf("with no tenant: %v", err)
	}
	if got, want := db.Loads(), len(tenants)+1; got != want {
		t.Errorf("%d loads, want one for each tenant and one more for t1: %d", got, want)
	}
}

func TestPromise5RedisTroubleNeverFailsARead(t *testing.T) {
	t.Parallel()
	for name, trouble := range map[string]func(*redistest.Proxy){
		"refused": func(p *redistest.Proxy) { p.Cut() },
		"silent":  func(p *redistest.Proxy) { p.Silence() },
		"slow":    func(p *redistest.Proxy) { p.Delay(time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := startTwoNodes(t, fixture.Lease)
			trouble(w.link)
			for uid := range int64(1000) {
				w.db.Set("acme", 1000+uid, "viewer")
				if from := w.reader.Want("acme", 1000+uid, "viewer"); from != cache.FromLoader {
					t.Fatalf("answered from %s", from)
				}
			}
			// The breaker opened: most reads did not even try.
			if conns := w.link.Counts().Conns; conns > 200 {
				t.Errorf("%d connections for 1,000 reads", conns)
			}
			w.link.Heal()
			w.reader.Warm("acme", 100, "admin")
		})
	}
}

func TestPromise6AValueIsTheSameEverywhere(t *testing.T) {
	t.Parallel()
	type menu struct {
		Title    string
		Changed  time.Time
		Meta     map[string][]byte
		Children []*menu
	}
	now := time.Now() // with a monotonic reading, which Redis cannot keep
	spec := cache.Spec[string, *menu]{Name: "Menus", Load: func(context.Context, cache.Tenant, string) (*menu, error) {
		return &menu{Title: "root", Changed: now, Meta: map[string][]byte{"icon": {1}}, Children: []*menu{{Title: "users"}}}, nil
	}}
	server := redistest.Start(t)
	cfg := fixture.Config(server.Client())
	cfg.Lease = time.Minute
	a := fixture.Define(t, fixture.Start(t, cfg, new(fixture.DB)).Cache, spec)
	b := fixture.Define(t, fixture.Start(t, cfg, new(fixture.DB)).Cache, spec)

	var seen []*menu
	for _, step := range []struct {
		table *cache.Table[string, *menu]
		from  cache.Source
	}{{a, cache.FromLoader}, {a, cache.FromMemory}, {b, cache.FromRedis}, {b, cache.FromMemory}} {
		got, err := step.table.Read(t.Context(), "acme", "admin")
		if err != nil || got.Source != step.from {
			t.Fatalf("got %+v, %v; want it from %s", got, err, step.from)
		}
		got.Value.Title += "!"
		got.Value.Meta["icon"][0]++
		got.Value.Children[0].Title += "!"
		seen = append(seen, got.Value)
	}
	// Each was edited once. Had any shared a part, it would show two edits.
	for _, m := range seen {
		if !reflect.DeepEqual(m, seen[0]) || m.Title != "root!" || m.Meta["icon"][0] != 2 || m.Children[0].Title != "users!" || !m.Changed.Equal(now) {
			t.Errorf("got %+v, and first %+v", m, seen[0])
		}
	}
}

func TestKeyLayout(t *testing.T) {
	t.Parallel()
	type query struct {
		Entity, Filter, Sort string
	}
	const dict, config = cache.Version("DictVersion"), cache.Version("ConfigVersion")
	rdb := redistest.Start(t).Client()
	cfg := fixture.Config(rdb)
	cfg.Prefix = "app:"
	db := new(fixture.DB)
	db.Set("acme", 100, "admin")
	n := fixture.Start(t, cfg, db)

	n.Want("acme", 100, "admin")
	fill(t, n, "SysConfig", config, "site.name")
	fill(t, n, "UserRoleMenus", "", int64(100))
	fill(t, n, "Dict", dict, "性别")
	fill(t, n, "DictMulti", dict, "gender,status")
	fill(t, n, "Select", dict, query{"user", "dept:7", "name desc"})
	fill(t, n, "Tree", dict, query{"dept", "", "sort"}, query{"dept", strings.Repeat("x", 300), "sort"})
	fill(t, n, "ApprovalFlow", config, [16]byte{0: 0xab, 15: 1})

	at := func(v cache.Version) string { return rdb.Get(t.Context(), "app:tenant:{acme}:"+string(v)).Val() }
	long := sha256.Sum256([]byte("dept:" + strings.Repeat("x", 300) + ":sort"))
	want := []string{
		"@version", "PermissionVersion", "DictVersion", "ConfigVersion",
		"UserRoles:" + at(cache.PermissionVersion) + ":100",
		"UserRoleMenus:" + at(cache.PermissionVersion) + ":100",
		"SysConfig:" + at(config) + ":site.name",
		"ApprovalFlow:" + at(config) + ":ab000000-0000-0000-0000-000000000001",
		"Dict:" + at(dict) + ":性别",
		"DictMulti:" + at(dict) + ":gender,status",
		"Select:" + at(dict) + ":user:dept%3A7:name%20desc",
		"Tree:" + at(dict) + ":dept::sort",
		"Tree:" + at(dict) + fmt.Sprintf(":#%x", long),
	}
	for i := range want {
		want[i] = "app:tenant:{acme}:" + want[i]
	}
	want = append(want, "app:tenantcache:{control}")
	got := rdb.Keys(t.Context(), "*").Val()
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("keys:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	for _, key := range got {
		if rdb.PTTL(t.Context(), key).Val() <= 0 {
			t.Errorf("%s never expires", key)
		}
	}
}

func fill[K comparable](t *testing.T, n *fixture.Node, table string, v cache.Version, keys ...K) {
	t.Helper()
	_, err := fixture.Define(t, n.Cache, cache.Spec[K, string]{
		Name: table, Version: v,
		Load: func(context.Context, cache.Tenant, K) (string, error) { return "value", nil },
	}).GetOrCreateMany(t.Context(), "acme", keys)
	fixture.Must(t, err)
}
