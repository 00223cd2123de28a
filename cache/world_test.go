package cache_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// go-redis would log each connection that a test refuses.
func init() { logging.Disable() }

var errDatabase = errors.New("the database is down")

// A world is a database, in which user 100 of acme is "admin", and the
// settings for nodes that cache it.
type world struct {
	t   *testing.T
	db  *fixture.DB
	cfg cache.Config
	// Both are nil under SingleProcess.
	server *redistest.Server
	rdb    *redis.Client
}

func inProcess(t *testing.T) *world {
	w := &world{t: t, db: new(fixture.DB), cfg: fixture.Config(nil)}
	w.db.Set("acme", 100, "admin")
	return w
}

func onRedis(t *testing.T, args ...string) *world {
	w := inProcess(t)
	w.server = redistest.Start(t, args...)
	w.rdb = w.server.Client()
	w.cfg = fixture.Config(w.server.Client())
	return w
}

// bothWays runs test on Redis and under SingleProcess.
func bothWays(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	t.Run("Redis", func(t *testing.T) {
		t.Parallel()
		test(t, onRedis(t))
	})
	t.Run("SingleProcess", func(t *testing.T) {
		t.Parallel()
		test(t, inProcess(t))
	})
}

// steady makes leases too long to lapse on a busy machine. It is for tests that
// count exactly and invalidate nothing: a first invalidation waits one out.
func (w *world) steady() *world {
	w.cfg.Lease = time.Minute
	return w
}

func (w *world) node(changes ...func(*fixture.Spec)) *fixture.Node {
	return fixture.Start(w.t, w.cfg, w.db, changes...)
}

// pair returns two nodes, or under SingleProcess the only one twice.
func (w *world) pair(changes ...func(*fixture.Spec)) (a, b *fixture.Node) {
	if a = w.node(changes...); w.cfg.SingleProcess {
		return a, a
	}
	return a, w.node(changes...)
}

// linked returns a node whose link to Redis can be tampered with.
func (w *world) linked(changes ...func(*fixture.Spec)) (*fixture.Node, *redistest.Proxy) {
	link, cfg := redistest.NewProxy(w.t, w.server.Addr), w.cfg
	cfg.Redis = link.Client(failFast)
	return fixture.Start(w.t, cfg, w.db, changes...), link
}

func failFast(o *redis.Options) { o.MaxRetries, o.DialerRetries = -1, 1 }

func (w *world) wantLoads(want int) {
	w.t.Helper()
	if got := w.db.Loads(); got != want {
		w.t.Fatalf("%d loads, want %d", got, want)
	}
}

// loadMany is a LoadMany that tells seen of each batch.
func (w *world) loadMany(seen func([]int64)) func(*fixture.Spec) {
	return func(s *fixture.Spec) {
		s.Load = nil
		s.LoadMany = func(ctx context.Context, t cache.Tenant, uids []int64) (map[int64][]fixture.Role, error) {
			seen(uids)
			found := make(map[int64][]fixture.Role)
			for _, uid := range uids {
				if roles, err := w.db.Load(ctx, t, uid); err == nil {
					found[uid] = roles
				} else if !errors.Is(err, cache.ErrNotFound) {
					return nil, err
				}
			}
			return found, nil
		}
	}
}

func tagByRole(s *fixture.Spec) {
	s.Tags = func(_ int64, roles []fixture.Role) []string { return []string{"role:" + roles[0].Name} }
}

// eachRevocation runs test both ways for each kind of invalidation. revoke
// covers user 100 of acme, who must be "admin" in a table with tagByRole.
func eachRevocation(t *testing.T, test func(t *testing.T, w *world, revoke func(*fixture.Node))) {
	t.Parallel()
	for name, target := range map[string]func(*fixture.Node) cache.Target{
		"version": func(*fixture.Node) cache.Target { return cache.PermissionVersion },
		"key":     func(n *fixture.Node) cache.Target { return n.Roles.Keys(100) },
		"tag":     func(*fixture.Node) cache.Target { return cache.Tags("role:admin") },
		"tenant":  func(*fixture.Node) cache.Target { return cache.WholeTenant() },
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, w *world) {
				test(t, w, func(n *fixture.Node) { fixture.Must(t, n.Invalidate(t.Context(), "acme", target(n))) })
			})
		})
	}
}

// An outcome is what a read returned.
type outcome struct {
	cache.Result[[]fixture.Role]
	err error
}

func readRoles(n *fixture.Node, tenant cache.Tenant, uid int64) (o outcome) {
	o.Result, o.err = n.Roles.Read(context.Background(), tenant, uid)
	return o
}

func readInBackground(n *fixture.Node, tenant cache.Tenant, uid int64) <-chan outcome {
	done := make(chan outcome, 1)
	go func() { done <- readRoles(n, tenant, uid) }()
	return done
}

func (o outcome) is(role string) bool {
	return o.err == nil && len(o.Value) == 1 && o.Value[0].Name == role
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// awaitExpiry returns once no tier has a fresh entry for a user of acme.
func awaitExpiry(t *testing.T, n *fixture.Node, uid int64) {
	t.Helper()
	redistest.Eventually(t, func() bool {
		_, ok, err := n.Roles.Get(t.Context(), "acme", uid)
		return !ok && err == nil
	})
}

func uidRange(from, count int64) []int64 {
	uids := make([]int64, count)
	for i := range uids {
		uids[i] = from + int64(i)
	}
	return uids
}

func keysMatching(t *testing.T, rdb redis.UniversalClient, pattern string) (keys []string) {
	t.Helper()
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		page, next, err := rdb.Scan(t.Context(), cursor, pattern, 1000).Result()
		fixture.Must(t, err)
		keys, cursor = append(keys, page...), next
	}
	return keys
}
