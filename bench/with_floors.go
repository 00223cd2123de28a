package main

import (
	"context"

	"github.com/dgraph-io/ristretto/v2"
	"github.com/maypok86/otter/v2"
)

// The floors are memory alone, with no expiry and no Redis. Their node is their size in entries.
type (
	ristrettoNode int
	otterNode     int
)

var (
	bareRistretto = contender{"bare ristretto", reference, func(_ *env, s setup) node { return ristrettoNode(s.entries) }}
	bareOtter     = contender{"otter", reference, func(_ *env, s setup) node { return otterNode(s.entries) }}
)

func newRistretto[V any](e *env, entries int) *ristretto.Cache[string, V] {
	c, err := ristretto.NewCache(&ristretto.Config[string, V]{
		NumCounters: 10 * int64(entries), MaxCost: int64(entries), BufferItems: 64, IgnoreInternalCost: true,
	})
	e.must(err)
	e.Cleanup(c.Close)
	return c
}

func ristrettoTable[K comparable, V any](e *env, entries ristrettoNode, s *source[K, V]) table[K, V] {
	c := newRistretto[V](e, int(entries))
	return table[K, V]{
		get: func(_ context.Context, tenant string, key K) (V, error) {
			v, ok := c.Get(s.key(tenant, key))
			if !ok {
				v = s.load(tenant, key)
				for !c.Set(s.key(tenant, key), v, 1) {
					c.Wait()
				}
			}
			return v, nil
		},
		del: func(_ context.Context, tenant string, keys ...K) error {
			for _, key := range keys {
				c.Del(s.key(tenant, key))
			}
			return nil
		},
		held: func() int {
			c.Wait()
			return int(c.MaxCost() - c.RemainingCost())
		},
	}
}

func otterTable[K comparable, V any](e *env, entries otterNode, s *source[K, V]) table[K, V] {
	c, err := otter.New(&otter.Options[string, V]{MaximumSize: int(entries)})
	e.must(err)
	e.Cleanup(func() { c.StopAllGoroutines() })
	return table[K, V]{
		get: func(_ context.Context, tenant string, key K) (V, error) {
			v, ok := c.GetIfPresent(s.key(tenant, key))
			if !ok {
				v = s.load(tenant, key)
				c.Set(s.key(tenant, key), v)
			}
			return v, nil
		},
		del: func(_ context.Context, tenant string, keys ...K) error {
			for _, key := range keys {
				c.Invalidate(s.key(tenant, key))
			}
			return nil
		},
		held: func() int {
			c.CleanUp()
			return c.EstimatedSize()
		},
	}
}
