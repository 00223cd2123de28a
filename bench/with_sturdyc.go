package main

import (
	"context"
	"sync"

	"github.com/viccon/sturdyc"
)

// A sturdyNode is also its tables' distributed storage. That interface has no
// errors: a failed read shows as a load, which the cases count.
type sturdyNode struct {
	redis   *store
	entries int
	tables  sync.Map // of each one's Delete
}

var sturdy = contender{"sturdyc", library, func(e *env, s setup) node {
	rdb := bestGoRedis(e, s)
	n := &sturdyNode{redis: goRedisStore(rdb), entries: s.entries}
	n.redis.del = broadcast(e, s, rdb, func(key string) {
		for _, forget := range n.tables.Range {
			forget.(func(string))(key)
		}
	})
	return n
}}

func (n *sturdyNode) Get(ctx context.Context, key string) ([]byte, bool) {
	data, err := n.redis.get(ctx, key)
	return data, err == nil && data != nil
}

func (n *sturdyNode) Set(ctx context.Context, key string, value []byte) {
	_ = n.redis.set(ctx, key, value)
}

func (n *sturdyNode) GetBatch(ctx context.Context, keys []string) map[string][]byte {
	values, _ := n.redis.mget(ctx, keys)
	found := make(map[string][]byte, len(keys))
	for i, data := range values {
		if data != nil {
			found[keys[i]] = data
		}
	}
	return found
}

func (n *sturdyNode) SetBatch(ctx context.Context, records map[string][]byte) {
	for key, value := range records {
		n.Set(ctx, key, value)
	}
}

func sturdyTable[K comparable, V any](n *sturdyNode, s *source[K, V]) table[K, V] {
	// Its eviction goroutine cannot be stopped, and would keep every trial's entries.
	c := sturdyc.New[V](n.entries, 64, ttl, 10, sturdyc.WithDistributedStorage(n), sturdyc.WithNoContinuousEvictions())
	n.tables.Store(s.table, c.Delete)
	return table[K, V]{
		get: func(ctx context.Context, tenant string, key K) (V, error) {
			return c.GetOrFetch(ctx, s.key(tenant, key), func(context.Context) (V, error) { return s.load(tenant, key), nil })
		},
		many: func(ctx context.Context, tenant string, keys []K) (map[K]V, error) {
			ids := make([]string, len(keys))
			for i, key := range keys {
				ids[i] = s.text(key)
			}
			name := func(id string) string { return "tenant:" + tenant + ":" + s.table + ":" + id }
			byText, err := c.GetOrFetchBatch(ctx, ids, name, func(context.Context, []string) (map[string]V, error) {
				loaded := make(map[string]V, len(keys))
				for i, key := range keys {
					loaded[ids[i]] = s.load(tenant, key)
				}
				return loaded, nil
			})
			found := make(map[K]V, len(keys))
			for i, key := range keys {
				found[key] = byText[ids[i]]
			}
			return found, err
		},
	}.deleting(s, n.redis.scanner, n.redis.del)
}
