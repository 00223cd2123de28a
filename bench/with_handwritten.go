package main

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// handNode is the pattern that backends write for themselves: on each call,
// read the tenant's version from Redis, and put it in the key for ristretto
// and then for Redis.
type handNode struct {
	rdb     redis.Cmdable
	entries int
}

var handWritten = contender{"hand-written", pattern, func(e *env, s setup) node {
	return &handNode{bestGoRedis(e, s), s.entries}
}}

func handTable[K comparable, V any](e *env, n *handNode, s *source[K, V]) table[K, V] {
	memory, remote := newRistretto[V](e, n.entries), goRedisStore(n.rdb)
	var fetched atomic.Int64
	versionKey := func(tenant string) string { return "tenant:" + tenant + ":" + s.version }
	name := func(tenant string, version []byte, key K) string {
		return "tenant:" + tenant + ":" + s.table + ":" + string(version) + ":" + s.text(key)
	}
	fill := func(ctx context.Context, tenant string, key K, name string, data []byte) (V, error) {
		if data != nil {
			fetched.Add(1)
		}
		v, err := decodeOrLoad(ctx, remote, s, tenant, key, name, data)
		if err == nil {
			memory.SetWithTTL(name, v, 1, ttl)
		}
		return v, err
	}
	drop := func(ctx context.Context, tenant string) error { return n.rdb.Incr(ctx, versionKey(tenant)).Err() }
	return table[K, V]{
		get: func(ctx context.Context, tenant string, key K) (v V, err error) {
			version, err := remote.get(ctx, versionKey(tenant))
			if err != nil {
				return v, err
			}
			name := name(tenant, version, key)
			if v, ok := memory.Get(name); ok {
				return v, nil
			}
			data, err := remote.get(ctx, name)
			if err != nil {
				return v, err
			}
			return fill(ctx, tenant, key, name, data)
		},
		many: func(ctx context.Context, tenant string, keys []K) (map[K]V, error) {
			version, err := remote.get(ctx, versionKey(tenant))
			found, names, wanted := make(map[K]V, len(keys)), make([]string, 0, len(keys)), make([]K, 0, len(keys))
			for _, key := range keys {
				name := name(tenant, version, key)
				if v, ok := memory.Get(name); ok {
					found[key] = v
				} else {
					names, wanted = append(names, name), append(wanted, key)
				}
			}
			if err != nil || len(wanted) == 0 {
				return found, err
			}
			replies, err := remote.mget(ctx, names)
			for i := 0; err == nil && i < len(wanted); i++ {
				found[wanted[i]], err = fill(ctx, tenant, wanted[i], names[i], replies[i])
			}
			return found, err
		},
		// Only the version reaches the other nodes' memory.
		del:     func(ctx context.Context, tenant string, _ ...K) error { return drop(ctx, tenant) },
		drop:    drop,
		fetched: func() int { return int(fetched.Load()) },
	}
}
