package main

import (
	"context"

	"github.com/redis/go-redis/v9"
	"github.com/vmihailenco/msgpack/v5"
)

// A store is a Redis client, which may cache replies. A missing key gives nil bytes.
type store struct {
	get       func(ctx context.Context, key string) ([]byte, error)
	mget      func(ctx context.Context, keys []string) ([][]byte, error)
	set       func(ctx context.Context, key string, value []byte) error
	del       func(ctx context.Context, keys []string) error
	scanner   redis.Cmdable
	undecoded bool
}

// storeTable is cache-aside as the user of a plain client writes it.
func storeTable[K comparable, V any](n *store, s *source[K, V]) table[K, V] {
	t := table[K, V]{
		undecoded: n.undecoded,
		get: func(ctx context.Context, tenant string, key K) (v V, err error) {
			name := s.key(tenant, key)
			data, err := n.get(ctx, name)
			if err != nil {
				return v, err
			}
			return decodeOrLoad(ctx, n, s, tenant, key, name, data)
		},
		many: func(ctx context.Context, tenant string, keys []K) (map[K]V, error) {
			names := s.keys(tenant, keys)
			replies, err := n.mget(ctx, names)
			found := make(map[K]V, len(keys))
			for i := 0; err == nil && i < len(keys); i++ {
				found[keys[i]], err = decodeOrLoad(ctx, n, s, tenant, keys[i], names[i], replies[i])
			}
			return found, err
		},
	}
	return t.deleting(s, n.scanner, n.del)
}

func decodeOrLoad[K comparable, V any](ctx context.Context, n *store, s *source[K, V], tenant string, key K, name string, data []byte) (V, error) {
	switch {
	case data == nil:
		v := s.load(tenant, key)
		data, err := msgpack.Marshal(v)
		if err != nil {
			return v, err
		}
		return v, n.set(ctx, name, data)
	case n.undecoded:
		return *new(V), nil
	default:
		return decode[V](data)
	}
}

func decode[V any](data []byte) (v V, err error) {
	err = msgpack.Unmarshal(data, &v)
	return v, err
}

// deleting gives t the invalidations of a peer that can only delete keys.
func (t table[K, V]) deleting(s *source[K, V], scanner redis.Cmdable, del func(context.Context, []string) error) table[K, V] {
	t.del = func(ctx context.Context, tenant string, keys ...K) error { return del(ctx, s.keys(tenant, keys)) }
	t.drop = func(ctx context.Context, tenant string) error {
		return scan(ctx, scanner, "tenant:"+tenant+":*", func(keys []string) error { return del(ctx, keys) })
	}
	return t
}
