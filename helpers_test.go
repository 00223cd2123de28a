package tenantcache_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

const (
	// longLease does not run out during a test, however busy the machine is.
	longLease = 2 * time.Minute
	// soon is how long a test waits for what takes no lease at all.
	soon = 20 * time.Second

	controlKey = "tenantcache:{control}"
)

var errDatabase = errors.New("the database is down")

// steadyConfig is for tests that look at which tier answers.
func steadyConfig(rdb redis.UniversalClient) cache.Config {
	cfg := fixture.Config(rdb)
	cfg.Lease, cfg.RedisTimeout = longLease, longLease/2
	return cfg
}

// hastyConfig is for nodes that are to give up on Redis after the default time.
func hastyConfig(rdb redis.UniversalClient) cache.Config {
	cfg := fixture.Config(rdb)
	cfg.RedisTimeout = 0
	return cfg
}

// A site is a database in which user 100 of acme is "admin", and its nodes.
type site struct {
	t      *testing.T
	db     *fixture.DB
	server *redistest.Server // nil unless made by newSite
	rdb    *redis.Client     // of server, for the test's own use
}

func newSiteWithoutServer(t *testing.T) *site {
	s := &site{t: t, db: new(fixture.DB)}
	s.db.Set("acme", 100, "admin")
	return s
}

func newSite(t *testing.T, serverArgs ...string) *site {
	t.Helper()
	s := newSiteWithoutServer(t)
	s.server = redistest.Start(t, serverArgs...)
	s.rdb = s.server.Client()
	return s
}

// start returns a node on a Redis that looks as if it had been up for long,
// so that the first invalidation need not wait out a lease.
func (s *site) start(cfg cache.Config, changes ...func(*fixture.Spec)) *fixture.Node {
	s.t.Helper()
	n := fixture.Start(s.t, cfg, s.db, changes...)
	if cfg.Redis != nil {
		waitHealthy(s.t, n)
		fixture.Must(s.t, cfg.Redis.HSet(s.t.Context(), cfg.Prefix+controlKey, "born", 1).Err())
	}
	return n
}

// node returns a node with steadyConfig.
func (s *site) node(changes ...func(*fixture.Spec)) *fixture.Node {
	s.t.Helper()
	return s.start(steadyConfig(s.server.Client()), changes...)
}

// linked returns a node whose link to Redis can be tampered with.
func (s *site) linked(config func(redis.UniversalClient) cache.Config, changes ...func(*fixture.Spec)) (*fixture.Node, *redistest.Proxy) {
	s.t.Helper()
	link := redistest.NewProxy(s.t, s.server.Addr)
	n := s.start(config(link.Client()), changes...)
	s.t.Cleanup(func() { link.Cut(); link.Heal() }) // or Close would wait on dead sockets
	return n, link
}

func (s *site) wantLoads(want int) {
	s.t.Helper()
	if got := s.db.Loads(); got != want {
		s.t.Fatalf("%d loads, want %d", got, want)
	}
}

// key returns the one Redis key that matches pattern.
func (s *site) key(pattern string) string {
	s.t.Helper()
	keys := s.rdb.Keys(s.t.Context(), pattern).Val()
	if len(keys) != 1 {
		s.t.Fatalf("keys like %s: %q, want one", pattern, keys)
	}
	return keys[0]
}

// bothWays runs a test on Redis and again under SingleProcess.
func bothWays(t *testing.T, test func(*testing.T, *site, cache.Config)) {
	t.Parallel()
	t.Run("Redis", func(t *testing.T) {
		t.Parallel()
		s := newSite(t)
		test(t, s, steadyConfig(s.server.Client()))
	})
	t.Run("SingleProcess", func(t *testing.T) {
		t.Parallel()
		test(t, newSiteWithoutServer(t), steadyConfig(nil))
	})
}

// eachRevocation runs a test for each way to invalidate user 100 of acme.
func eachRevocation(t *testing.T, test func(t *testing.T, revoke func(*fixture.Node) error)) {
	t.Parallel()
	for name, target := range map[string]func(*fixture.Node) cache.Target{
		"version": func(*fixture.Node) cache.Target { return cache.PermissionVersion },
		"key":     func(n *fixture.Node) cache.Target { return n.Roles.Keys(100) },
		"tenant":  func(*fixture.Node) cache.Target { return cache.WholeTenant() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func(n *fixture.Node) error { return n.Invalidate(promptly(t), "acme", target(n)) })
		})
	}
}

// promptly returns a context that ends long before longLease does.
func promptly(t *testing.T) context.Context { return within(t, soon) }

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func bump(t *testing.T, n *fixture.Node, tenant cache.Tenant) {
	t.Helper()
	fixture.Must(t, n.Bump(promptly(t), tenant, cache.PermissionVersion))
}

// revokeEverywhere takes a tenant's user 100 through every tier and every
// kind of invalidation, on two nodes.
func (s *site) revokeEverywhere(a, b *fixture.Node, tenant cache.Tenant) {
	s.t.Helper()
	s.db.Set(tenant, 100, "admin")
	wantFrom(s.t, a, tenant, 100, "admin", cache.FromLoader)
	for _, step := range []struct {
		old, next string
		target    cache.Target
	}{
		{"admin", "editor", cache.PermissionVersion},
		{"editor", "viewer", a.Roles.Keys(100)},
		{"viewer", "guest", cache.WholeTenant()},
	} {
		wantFrom(s.t, b, tenant, 100, step.old, cache.FromRedis)
		a.Warm(tenant, 100, step.old)
		b.Warm(tenant, 100, step.old)
		s.db.Set(tenant, 100, step.next)
		fixture.Must(s.t, a.Invalidate(promptly(s.t), tenant, step.target))
		wantFrom(s.t, a, tenant, 100, step.next, cache.FromLoader)
	}
	b.Want(tenant, 100, "guest")
}

func wantFrom(t *testing.T, n *fixture.Node, tenant cache.Tenant, uid int64, role string, want cache.Source) {
	t.Helper()
	if got := n.Want(tenant, uid, role); got != want {
		t.Fatalf("user %d of %q came from %s, want %s", uid, tenant, got, want)
	}
}

func wantValue[K, V comparable](t *testing.T, table *cache.Table[K, V], tenant cache.Tenant, key K, value V, from cache.Source) {
	t.Helper()
	if got, err := table.Read(promptly(t), tenant, key); err != nil || got.Value != value || got.Source != from {
		t.Fatalf("key %.60q of %.60q: got %.60q from %q, %v; want it from %s", fmt.Sprint(key), tenant, fmt.Sprint(got.Value), got.Source, err, from)
	}
}

// wantErr checks that err is target, and that its text has each of words.
func wantErr(t *testing.T, err, target error, words ...string) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v", err, target)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("error %q does not say %q", err, word)
		}
	}
}

func errOf[T any](_ T, err error) error { return err }

// roleOf returns the name of a user's role, or "".
func roleOf(ctx context.Context, n *fixture.Node, tenant cache.Tenant, uid int64) (string, error) {
	roles, err := n.Roles.GetOrCreate(ctx, tenant, uid)
	if len(roles) == 0 {
		return "", err
	}
	return roles[0].Name, err
}

// A future is a call on another goroutine.
type future[T any] struct {
	t     *testing.T
	done  chan struct{}
	value T
	err   error
}

func begin[T any](t *testing.T, call func() (T, error)) *future[T] {
	f := &future[T]{t: t, done: make(chan struct{})}
	go func() {
		defer close(f.done)
		f.value, f.err = call()
	}()
	return f
}

func beginRead(ctx context.Context, t *testing.T, n *fixture.Node, uid int64) *future[string] {
	return begin(t, func() (string, error) { return roleOf(ctx, n, "acme", uid) })
}

func (f *future[T]) wait() (T, error) {
	f.t.Helper()
	waitFor(f.t, f.done)
	return f.value, f.err
}

func (f *future[T]) get() T {
	f.t.Helper()
	fixture.Must(f.t, errOf(f.wait()))
	return f.value
}

func wantEqual[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func waitFor(t *testing.T, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(soon):
		t.Fatalf("still waiting after %v", soon)
	}
}

// stalledRead begins a read of user 100, and returns once its load has read the row.
func (s *site) stalledRead(n *fixture.Node) (*future[string], *fixture.Stall) {
	s.t.Helper()
	stall := s.db.StallNext()
	read := beginRead(s.t.Context(), s.t, n, 100)
	waitFor(s.t, stall.Reached)
	return read, stall
}

func roleCounts(n *fixture.Node) cache.Counts { return n.Stats().Tables["UserRoles"] }

// waitMisses waits until that many reads have turned to the loader.
func waitMisses(t *testing.T, n *fixture.Node, misses int64) {
	t.Helper()
	redistest.Eventually(t, func() bool { return roleCounts(n).Misses >= misses })
}

func backendHealth(n *fixture.Node) cache.BackendHealth { return n.Health().Backends[0] }

func waitHealthy(t *testing.T, n *fixture.Node) {
	t.Helper()
	redistest.Eventually(t, func() bool { return n.Health().OK })
}

func waitUnleased(t *testing.T, n *fixture.Node) {
	t.Helper()
	redistest.Eventually(t, func() bool { return !backendHealth(n).Leased })
}

// waitRole reads user 100 until it has role.
func waitRole(t *testing.T, n *fixture.Node, tenant cache.Tenant, role string) {
	t.Helper()
	redistest.Eventually(t, func() bool {
		got, err := roleOf(t.Context(), n, tenant, 100)
		fixture.Must(t, err)
		return got == role
	})
}

func currentVersion(t *testing.T, n *fixture.Node, tenant cache.Tenant, v cache.Version) uint64 {
	t.Helper()
	number, err := n.CurrentVersion(t.Context(), tenant, v)
	fixture.Must(t, err)
	return number
}

// echoTable defines a table whose value is "TENANT/KEY".
func echoTable(t *testing.T, n *fixture.Node, name string, v cache.Version) *cache.Table[string, string] {
	t.Helper()
	return fixture.Define(t, n.Cache, cache.Spec[string, string]{
		Name: name, Version: v,
		Load: func(_ context.Context, tenant cache.Tenant, key string) (string, error) {
			return string(tenant) + "/" + key, nil
		},
	})
}

func userIDs(from, to int64) (ids []int64) {
	for id := from; id < to; id++ {
		ids = append(ids, id)
	}
	return ids
}
