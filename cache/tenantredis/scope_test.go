package tenantredis_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/tenantredis"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// stopHook answers every single command but COMMAND itself, sending nothing.
type stopHook struct{ lastArgs *[]any }

func (stopHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (stopHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h stopHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if _, table := cmd.(*redis.CommandsInfoCmd); table {
			return next(ctx, cmd)
		}
		*h.lastArgs = cmd.Args()
		return nil
	}
}

// Stored data depends on these names.
func TestLayout(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	rdb := s.Client()
	ok(t, tenantredis.Scope(t.Context(), rdb, tenantredis.Config{Prefix: "app:"}))
	ok(t, rdb.Set(as(t, "acme"), "queue:1", 1, 0).Err())
	ok(t, rdb.Set(as(t, "acme"), "PermissionVersion", 1, 0).Err())
	ok(t, rdb.Set(as(t, "x:{y}"), "k", 1, 0).Err())
	ok(t, rdb.Set(as(t, "@all"), "online", 1, 0).Err())
	ok(t, rdb.Set(tenantredis.Common(as(t, "acme")), "online", 1, 0).Err())
	ok(t, rdb.Set(cache.WithTenant(tenantredis.Common(t.Context()), "back"), "k", 1, 0).Err())
	equal(t, stored(t, s.Client()), []string{
		"app:common:{@all}:online",
		"app:tenant:{%40all}:@raw:online",
		"app:tenant:{acme}:@raw:PermissionVersion",
		"app:tenant:{acme}:@raw:queue:1",
		"app:tenant:{back}:@raw:k",
		"app:tenant:{x%3A%7By%7D}:@raw:k",
	})
}

func TestNothingIsSentUnlessAllCanBe(t *testing.T) {
	everywhere(t, func(t *testing.T, b backend) {
		none, acme := t.Context(), as(t, "acme")
		ok(t, b.rdb.Ping(none).Err())
		fails(t, b.rdb.Set(none, "k", 1, 0).Err(), cache.ErrNoTenant, "SET")
		fails(t, b.rdb.Publish(none, "c", 1).Err(), cache.ErrNoTenant, "PUBLISH")
		fails(t, b.rdb.Eval(none, "return 1", nil).Err(), cache.ErrNoTenant, "EVAL")
		fails(t, b.rdb.Watch(none, func(*redis.Tx) error { return nil }, "k"), cache.ErrNoTenant, "WATCH")
		fails(t, b.rdb.Get(as(t, cache.Tenant(strings.Repeat("x", 2000))), "k").Err(), cache.ErrTooLarge, "GET")

		for _, pipe := range []redis.Pipeliner{b.rdb.Pipeline(), b.rdb.TxPipeline()} {
			set := pipe.Set(acme, "k", 1, 0)
			pipe.FlushAll(acme)
			_, err := pipe.Exec(acme)
			fails(t, err, tenantredis.ErrRefused, "FLUSHALL")
			fails(t, set.Err(), tenantredis.ErrRefused, "FLUSHALL")

			script := pipe.EvalSha(none, "0000", []string{"k"})
			_, err = pipe.Exec(none)
			fails(t, err, cache.ErrNoTenant, "EVALSHA")
			fails(t, script.Err(), cache.ErrNoTenant, "EVALSHA")
		}
		equal(t, stored(t, b.plain), nil)
	})
}

func TestWatch(t *testing.T) {
	everywhere(t, func(t *testing.T, b backend) {
		// On a cluster, these tenants are on different shards.
		for _, tenant := range []cache.Tenant{"a", "b", "c"} {
			ctx := as(t, tenant)
			for rival, want := range map[cache.Tenant]error{"other": nil, tenant: redis.TxFailedErr} {
				err := b.rdb.Watch(ctx, func(tx *redis.Tx) error {
					ok(t, b.rdb.Set(as(t, rival), "k", 1, 0).Err())
					_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, "commits").Err() })
					return err
				}, "k")
				if !errors.Is(err, want) {
					t.Errorf("%s with a write by %s: got %v, want %v", tenant, rival, err, want)
				}
			}
			equal(t, b.plain.Get(ctx, "tenant:{"+string(tenant)+"}:@raw:commits").Val(), "1")
		}
	})
}

func TestLocksOfTenantsAreApart(t *testing.T) {
	everywhere(t, func(t *testing.T, b backend) {
		locks, acme := redislock.New(b.rdb), as(t, "acme")
		lock, err := locks.Obtain(acme, "save", time.Minute, nil)
		ok(t, err)
		_, err = locks.Obtain(as(t, "globex"), "save", time.Minute, nil)
		ok(t, err)
		_, err = locks.Obtain(acme, "save", time.Minute, nil)
		fails(t, err, redislock.ErrNotObtained, "")
		ok(t, lock.Refresh(acme, time.Hour, nil))
		ok(t, lock.Release(acme))
		equal(t, stored(t, b.plain), []string{"tenant:{globex}:@raw:save"})
	})
}

func TestCommandsAndArgumentsCanBeReused(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	proxy := redistest.NewProxy(t, s.Addr)
	rdb, args := scope(t, proxy.Client()), []any{"incr", "n"}
	proxy.LoseReply("incr")
	equal(t, rdb.Do(as(t, "resent"), args...).Val(), any(int64(2)))

	var wg sync.WaitGroup
	for _, tenant := range []cache.Tenant{"a", "b"} {
		wg.Go(func() {
			cmd := redis.NewIntCmd(t.Context(), args...)
			for range 200 {
				_ = rdb.Process(as(t, tenant), cmd)
			}
			equal(t, cmd.String(), "incr n: 200")
		})
	}
	wg.Wait()
	equal(t, stored(t, s.Client()), []string{"tenant:{a}:@raw:n", "tenant:{b}:@raw:n", "tenant:{resent}:@raw:n"})
}

func TestDerivedClientsAndNewConnections(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "--requirepass", "secret")
	options := func(o *redis.Options) { o.Password, o.DB, o.ClientName = "secret", 3, "app" }
	rdb, ctx := scope(t, s.Client(options)), as(t, "acme")
	s.Restart()
	ok(t, rdb.Ping(t.Context()).Err()) // sets a connection up with no tenant
	conn := rdb.Conn()
	defer conn.Close()
	ok(t, conn.Incr(ctx, "n").Err())
	ok(t, rdb.WithTimeout(time.Minute).Incr(ctx, "n").Err())
	equal(t, s.Client(options).Get(ctx, "tenant:{acme}:@raw:n").Val(), "2")
}

func TestScopeTwice(t *testing.T) {
	everywhere(t, func(t *testing.T, b backend) {
		scope(t, b.rdb)
		fails(t, tenantredis.Scope(t.Context(), b.rdb, tenantredis.Config{Prefix: "p"}), nil, "already scoped")
		ok(t, b.rdb.Set(as(t, "acme"), "k", 1, 0).Err())
		equal(t, stored(t, b.plain), []string{"tenant:{acme}:@raw:k"})
	})
}

func TestScopeCanBeRepeatedAfterAFailure(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	admin, rdb := s.Client(), s.Client()
	fails(t, tenantredis.Scope(t.Context(), rdb, tenantredis.Config{Prefix: "{p}"}), nil, "brace")
	ok(t, admin.ACLSetUser(t.Context(), "default", "-command").Err())
	fails(t, tenantredis.Scope(t.Context(), rdb, tenantredis.Config{}), nil, "COMMAND: NOPERM")
	ok(t, admin.ACLSetUser(t.Context(), "default", "+command").Err())
	fails(t, scope(t, rdb).Get(t.Context(), "k").Err(), cache.ErrNoTenant, "")
}

func TestClientsThatAreRefused(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	duplex := s.Client()
	_, err := duplex.AutoPipelineWithOptions(&redis.AutoPipelineOptions{FullDuplex: true})
	ok(t, err)
	pipeliner, err := s.Client().AutoPipeline()
	ok(t, err)
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": s.Addr}})
	defer ring.Close()
	unrouted := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{s.Addr}, DisableRoutingPolicies: true})
	defer unrouted.Close()
	for name, rdb := range map[string]redis.UniversalClient{
		"Ring":                   ring,
		"AutoPipeliner":          pipeliner,
		"full-duplex":            duplex,
		"DisableRoutingPolicies": unrouted,
		"client-side caching":    s.Client(func(o *redis.Options) { o.ClientSideCacheConfig = &redis.ClientSideCacheConfig{} }),
		"<nil>":                  nil,
	} {
		fails(t, tenantredis.Scope(t.Context(), rdb, tenantredis.Config{}), tenantredis.ErrRefused, name)
	}
}

func TestAutoPipeliningFailsSafely(t *testing.T) {
	everywhere(t, func(t *testing.T, b backend) {
		for _, get := range []func(*redis.AutoPipelineOptions) (*redis.AutoPipeliner, error){
			b.rdb.AutoPipelineWithOptions, b.rdb.AsyncAutoPipelineWithOptions,
		} {
			pipeliner, err := get(&redis.AutoPipelineOptions{FullDuplex: true})
			ok(t, err)
			fails(t, pipeliner.Set(as(t, "acme"), "k", 1, 0).Err(), cache.ErrNoTenant, "auto-pipelining")
		}
		equal(t, stored(t, b.plain), nil)
	})
}

func TestFullDuplexOnADerivedClientIsReported(t *testing.T) {
	t.Parallel()
	derived := scope(t, redistest.Start(t).Client()).WithTimeout(time.Minute)
	pipeliner, err := derived.AutoPipelineWithOptions(&redis.AutoPipelineOptions{FullDuplex: true})
	ok(t, err)
	defer pipeliner.Close()
	fails(t, pipeliner.Get(as(t, "acme"), "k").Err(), tenantredis.ErrRefused, "sent unscoped")
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinel(t)
	rdb := scope(t, s.Client())
	s.KillPrimary()
	redistest.Eventually(t, func() bool { return rdb.Set(as(t, "acme"), "k", 1, 0).Err() == nil })
	equal(t, stored(t, s.Primary().Client()), []string{"tenant:{acme}:@raw:k"})
}

func TestClusterRouting(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t)
	rdb := c.Client(func(o *redis.ClusterOptions) { o.MaxRedirects = -1 })
	ok(t, rdb.Ping(t.Context()).Err()) // its nodes are older than the scope
	scope(t, rdb)
	for _, tenant := range []cache.Tenant{"a", "b", "c", "*"} {
		ctx := as(t, tenant)
		ok(t, rdb.MSet(ctx, "x", 1, "y", 2).Err())
		equal(t, rdb.Get(ctx, "x").Val(), "1")
		equal(t, scan(t, ctx, rdb, ""), []string{"x", "y"})
	}
	for _, s := range c.Servers {
		equal(t, s.Info("errorstat_MOVED"), "")
	}
	fails(t, rdb.ForEachMaster(t.Context(), func(ctx context.Context, node *redis.Client) error {
		return node.FlushAll(ctx).Err()
	}), tenantredis.ErrRefused, "FLUSHALL")

	rdb, ctx := scope(t, c.Client()), as(t, "a")
	move := c.BeginMove("{a}")
	move.Keys(1)
	equal(t, rdb.Get(ctx, "x").Val()+rdb.Get(ctx, "y").Val(), "12")
	move.Finish()
	equal(t, scan(t, ctx, rdb, ""), []string{"x", "y"})
}
