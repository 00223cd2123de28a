package main

import (
	"context"
	"log/slog"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
)

var (
	ours       = oursWith("tenantcache", false, nil)
	oursShared = oursWith("tenantcache, Shared", true, nil)
)

// crowded is tenantcache with little memory, over half of it in use, so that it
// also pays for admission and, if the case reads enough, for eviction.
func crowded(shared bool) contender {
	const budget, each = 8 << 20, 16 << 10
	small := oursWith("", shared, func(cfg *cache.Config) { cfg.LocalBytes = budget })
	return contender{"tenantcache, memory crowded", reference, func(e *env, s setup) node {
		n := small.start(e, s).(*oursNode)
		filler := define(e, n.Cache, cache.Spec[int, string]{Name: "filler", Load: func(context.Context, cache.Tenant, int) (string, error) {
			return strings.Repeat("x", each), nil
		}})
		e.share(1, e.size(budget/2/each, 1), func(i int) error {
			_, err := filler.GetOrCreate(background, cache.Tenant("filler"+strconv.Itoa(i%8)), i)
			return err
		})
		return n
	}}
}

type oursNode struct {
	*cache.Cache
	shared bool
}

// oursWith is tenantcache on default settings, but for change.
func oursWith(name string, shared bool, change func(*cache.Config)) contender {
	return contender{name, reference, func(e *env, s setup) node {
		return &oursNode{newCache(e, s.addr, change), shared}
	}}
}

// newCache returns a node that holds its lease.
func newCache(e *env, addr string, change func(*cache.Config)) *cache.Cache {
	cfg := cache.Config{Redis: goRedis(e, &redis.Options{Addr: addr}), Logger: slog.New(slog.DiscardHandler)}
	if e.tiny {
		cfg.LocalBytes = 8 << 20
	}
	if change != nil {
		change(&cfg)
	}
	c, err := cache.New(background, cfg)
	e.must(err)
	e.Cleanup(func() { e.must(c.Close()) })

	probe := define(e, c, cache.Spec[int, int]{Name: "probe", LoadPerCall: true})
	e.await("a lease", func() bool {
		_, _, err := probe.Get(background, cache.MainTenant, 1)
		e.must(err)
		backends := c.Health().Backends
		return len(backends) == 0 || backends[0].Leased && backends[0].Subscribed
	})
	return c
}

func singleProcess(localBytes int) func(*cache.Config) {
	return func(cfg *cache.Config) { cfg.Redis, cfg.SingleProcess, cfg.LocalBytes = nil, true, int64(localBytes) }
}

func define[K comparable, V any](e *env, c *cache.Cache, spec cache.Spec[K, V]) *cache.Table[K, V] {
	t, err := cache.Define(c, spec)
	e.must(err)
	return t
}

func oursTable[K comparable, V any](e *env, n *oursNode, s *source[K, V]) table[K, V] {
	t := define(e, n.Cache, cache.Spec[K, V]{
		Name: s.table, Version: cache.Version(s.version), Shared: n.shared, Tags: s.tags,
		Load: func(_ context.Context, tenant cache.Tenant, key K) (V, error) {
			return s.load(string(tenant), key), nil
		},
	})
	return table[K, V]{
		get: func(ctx context.Context, tenant string, key K) (V, error) {
			return t.GetOrCreate(ctx, cache.Tenant(tenant), key)
		},
		many: func(ctx context.Context, tenant string, keys []K) (map[K]V, error) {
			return t.GetOrCreateMany(ctx, cache.Tenant(tenant), keys)
		},
		del: func(ctx context.Context, tenant string, keys ...K) error {
			return t.Invalidate(ctx, cache.Tenant(tenant), keys...)
		},
		drop: func(ctx context.Context, tenant string) error {
			return n.Bump(ctx, cache.Tenant(tenant), cache.Version(s.version))
		},
		fetched: func() int { return int(n.Stats().Tables[s.table].RedisHits) },
		held:    func() int { return int(n.Stats().Tables[s.table].Entries) },
	}
}
