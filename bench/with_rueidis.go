package main

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidisaside"
	"github.com/vmihailenco/msgpack/v5"
)

var (
	doCache = contender{"rueidis DoCache", library, func(e *env, s setup) node {
		c := newRueidis(e, s)
		n := rueidisStore(e, s, c)
		n.get = func(ctx context.Context, key string) ([]byte, error) {
			return replyBytes(c.DoCache(ctx, c.B().Get().Key(key).Cache(), ttl))
		}
		n.mget = func(ctx context.Context, keys []string) ([][]byte, error) {
			gets := make([]rueidis.CacheableTTL, len(keys))
			for i, key := range keys {
				gets[i] = rueidis.CT(c.B().Get().Key(key).Cache(), ttl)
			}
			return repliesBytes(c.DoMultiCache(ctx, gets...))
		}
		return n
	}}
	rawPipelined = contender{"raw pipelined GET, undecoded", reference, func(e *env, s setup) node {
		n := rueidisStore(e, s, newRueidis(e, s))
		n.undecoded = true
		return n
	}}
	aside = contender{"rueidisaside", library, func(e *env, s setup) node {
		c, err := rueidisaside.NewClient(rueidisaside.ClientOption{ClientOption: rueidisOptions(s)})
		e.must(err)
		e.Cleanup(c.Close)
		return &asideNode{c, rueidisStore(e, s, c.Client())}
	}}
)

// rueidisOptions asks for the deepest pipelines: one connection, and a short wait before each flush.
func rueidisOptions(s setup) rueidis.ClientOption {
	o := rueidis.ClientOption{InitAddress: []string{s.addr}, ForceSingleClient: true, CacheSizeEachConn: roomyBytes}
	if !s.stock {
		o.PipelineMultiplex = -1
		if s.concurrent {
			o.MaxFlushDelay = 20 * time.Microsecond
		}
	}
	return o
}

func newRueidis(e *env, s setup) rueidis.Client {
	c, err := rueidis.NewClient(rueidisOptions(s))
	e.must(err)
	e.Cleanup(c.Close)
	return c
}

func rueidisStore(e *env, s setup, c rueidis.Client) *store {
	return &store{
		scanner: goRedis(e, &redis.Options{Addr: s.addr}),
		get: func(ctx context.Context, key string) ([]byte, error) {
			return replyBytes(c.Do(ctx, c.B().Get().Key(key).Build()))
		},
		mget: func(ctx context.Context, keys []string) ([][]byte, error) {
			gets := make(rueidis.Commands, len(keys))
			for i, key := range keys {
				gets[i] = c.B().Get().Key(key).Build()
			}
			return repliesBytes(c.DoMulti(ctx, gets...))
		},
		set: func(ctx context.Context, key string, value []byte) error {
			return c.Do(ctx, c.B().Set().Key(key).Value(rueidis.BinaryString(value)).Ex(ttl).Build()).Error()
		},
		del: func(ctx context.Context, keys []string) error {
			return c.Do(ctx, c.B().Del().Key(keys...).Build()).Error()
		},
	}
}

func replyBytes(reply rueidis.RedisResult) ([]byte, error) {
	data, err := reply.AsBytes()
	if rueidis.IsRedisNil(err) {
		return nil, nil
	}
	return data, err
}

func repliesBytes(replies []rueidis.RedisResult) (values [][]byte, err error) {
	values = make([][]byte, len(replies))
	for i := 0; err == nil && i < len(replies); i++ {
		values[i], err = replyBytes(replies[i])
	}
	return values, err
}

type asideNode struct {
	rueidisaside.CacheAsideClient
	plain *store
}

func asideTable[K comparable, V any](n *asideNode, s *source[K, V]) table[K, V] {
	return table[K, V]{get: func(ctx context.Context, tenant string, key K) (v V, err error) {
		text, err := n.Get(ctx, ttl, s.key(tenant, key), func(context.Context, string) (string, error) {
			data, err := msgpack.Marshal(s.load(tenant, key))
			return rueidis.BinaryString(data), err
		})
		if err != nil {
			return v, err
		}
		return decode[V](bytesOf(text))
	}}.deleting(s, n.plain.scanner, n.plain.del)
}
