package main

import (
	"context"

	rediscache "github.com/go-redis/cache/v9"
	"github.com/redis/go-redis/v9"
	"github.com/vmihailenco/msgpack/v5"
)

type redisCacheNode struct {
	*rediscache.Cache
	rdb redis.Cmdable
	del func(context.Context, []string) error
}

var redisCache = contender{"go-redis/cache", library, func(e *env, s setup) node {
	rdb := bestGoRedis(e, s)
	o := &rediscache.Options{Redis: rdb, LocalCache: rediscache.NewTinyLFU(s.entries, ttl)}
	if !s.remote { // its default would decompress on each local hit
		o.Marshal, o.Unmarshal = msgpack.Marshal, msgpack.Unmarshal
	}
	c := rediscache.New(o)
	return &redisCacheNode{c, rdb, broadcast(e, s, rdb, c.DeleteFromLocalCache)}
}}

func redisCacheTable[K comparable, V any](n *redisCacheNode, s *source[K, V]) table[K, V] {
	return table[K, V]{get: func(ctx context.Context, tenant string, key K) (v V, err error) {
		err = n.Once(&rediscache.Item{
			Ctx: ctx, Key: s.key(tenant, key), Value: &v, TTL: ttl,
			Do: func(*rediscache.Item) (any, error) { return s.load(tenant, key), nil },
		})
		return v, err
	}}.deleting(s, n.rdb, n.del)
}
