package main

import (
	"context"
	"errors"
	"strings"
	"sync"
	"unsafe"

	"github.com/redis/go-redis/v9"
)

var (
	clientSide = contender{"go-redis client-side caching", library, func(e *env, s setup) node {
		return goRedisStore(goRedis(e, &redis.Options{
			Addr:                          s.addr,
			ClientSideCacheConfig:         &redis.ClientSideCacheConfig{MaxMemoryBytes: roomyBytes},
			ClientSideCacheCoalesceMisses: s.concurrent,
		}))
	}}
	autoPipelining = contender{"go-redis auto-pipelining", library, func(e *env, s setup) node {
		s.concurrent = true
		return goRedisStore(bestGoRedis(e, s))
	}}
	rawGet = contender{"raw GET and decoding", reference, func(e *env, s setup) node {
		return goRedisStore(goRedis(e, &redis.Options{Addr: s.addr}))
	}}
)

func goRedis(e *env, o *redis.Options) *redis.Client {
	rdb := redis.NewClient(o)
	e.Cleanup(func() { e.must(rdb.Close()) })
	return rdb
}

// bestGoRedis is the client of the peers that are built on go-redis.
func bestGoRedis(e *env, s setup) redis.Cmdable {
	rdb := goRedis(e, &redis.Options{Addr: s.addr})
	if !s.concurrent {
		return rdb
	}
	o := redis.DefaultBlockingAutoPipelineOptions()
	o.FullDuplex = !s.stock
	pipeliner, err := rdb.AutoPipelineWithOptions(o)
	e.must(err)
	return pipeliner
}

func goRedisStore(rdb redis.Cmdable) *store {
	return &store{
		scanner: rdb,
		get: func(ctx context.Context, key string) ([]byte, error) {
			data, err := rdb.Get(ctx, key).Bytes()
			if errors.Is(err, redis.Nil) {
				return nil, nil
			}
			return data, err
		},
		mget: func(ctx context.Context, keys []string) ([][]byte, error) {
			replies, err := rdb.MGet(ctx, keys...).Result()
			values := make([][]byte, len(replies))
			for i, reply := range replies {
				if text, ok := reply.(string); ok {
					values[i] = bytesOf(text)
				}
			}
			return values, err
		},
		set: func(ctx context.Context, key string, value []byte) error { return rdb.Set(ctx, key, value, ttl).Err() },
		del: func(ctx context.Context, keys []string) error { return rdb.Del(ctx, keys...).Err() },
	}
}

// bytesOf spares the peers a copy.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// broadcast returns a delete for a peer whose memory hears nothing from Redis:
// it also publishes the keys, and every node forgets them.
func broadcast(e *env, s setup, rdb redis.Cmdable, forget func(key string)) func(context.Context, []string) error {
	const channel = "deleted"
	if s.peers {
		sub := goRedis(e, &redis.Options{Addr: s.addr}).Subscribe(background, channel)
		_, err := sub.Receive(background)
		e.must(err)
		var listening sync.WaitGroup
		listening.Go(func() {
			for m := range sub.Channel() {
				for key := range strings.SplitSeq(m.Payload, " ") {
					forget(key)
				}
			}
		})
		e.Cleanup(func() {
			e.must(sub.Close())
			listening.Wait()
		})
	}
	return func(ctx context.Context, keys []string) error {
		_, err := rdb.Pipelined(ctx, func(p redis.Pipeliner) error {
			p.Del(ctx, keys...)
			p.Publish(ctx, channel, strings.Join(keys, " "))
			return nil
		})
		for _, key := range keys {
			forget(key)
		}
		return err
	}
}
