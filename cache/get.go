package cache

import (
	"context"
	"errors"

	"github.com/tenantcache/tenantcache/internal/mono"
)

// Source is the tier that answered a read.
type Source string

// The tiers.
const (
	FromMemory Source = "memory"
	FromRedis  Source = "redis"
	FromLoader Source = "loader"
)

// Result is a value and how it was come by.
type Result[V any] struct {
	Value  V
	Source Source
	// Stale is true if the value is served under Spec.StaleOnError or
	// Spec.ServeWhileRedisIsAway.
	Stale bool
}

// GetOrCreate returns a tenant's value for key: from memory, else from Redis,
// else from the loader, which runs once for all callers on all nodes. It
// returns ErrNotFound for an absent row, and any other error of the loader as
// it is. If ctx ends, the call returns and the load goes on for the others.
func (t *Table[K, V]) GetOrCreate(ctx context.Context, tenant Tenant, key K) (V, error) {
	return t.GetOrCreateFunc(ctx, tenant, key, nil)
}

// GetOrCreateFunc is GetOrCreate with load in place of the table's loader, for
// a one-off query. The key must say all that the result depends on, since
// callers of one key share one load. load must use the context and the tenant
// that it is given, and no transaction of its caller's.
func (t *Table[K, V]) GetOrCreateFunc(ctx context.Context, tenant Tenant, key K, load func(context.Context, Tenant) (V, error)) (V, error) {
	if it := t.hit(ctx, tenant, key); it != nil {
		return t.value(it)
	}
	r, err := t.one(ctx, tenant, key, read[K, V]{load: load})
	return r.Value, err
}

// Read is GetOrCreate, and also tells which tier answered and whether the
// value is stale.
func (t *Table[K, V]) Read(ctx context.Context, tenant Tenant, key K) (Result[V], error) {
	if it := t.hit(ctx, tenant, key); it != nil {
		return t.result(t.inMemory(it))
	}
	return t.one(ctx, tenant, key, read[K, V]{})
}

// Get returns the cached value for key, and whether there is one. A miss
// starts no load. A cached absence gives ErrNotFound.
func (t *Table[K, V]) Get(ctx context.Context, tenant Tenant, key K) (value V, ok bool, err error) {
	if it := t.hit(ctx, tenant, key); it != nil {
		value, err = t.value(it)
		return value, err == nil, err
	}
	r, err := t.one(ctx, tenant, key, read[K, V]{cachedOnly: true})
	return r.Value, err == nil && r.Source != "", err
}

// Refresh invalidates key on every node, and returns its value loaded anew.
func (t *Table[K, V]) Refresh(ctx context.Context, tenant Tenant, key K) (value V, err error) {
	if err := t.Invalidate(ctx, tenant, key); err != nil {
		return value, err
	}
	return t.GetOrCreate(ctx, tenant, key)
}

// GetOrCreateMany is GetOrCreate for several keys, with one round trip to
// Redis for each 256 and one call of Spec.LoadMany. Absent rows are left out of
// the map. If any key fails, the call does.
func (t *Table[K, V]) GetOrCreateMany(ctx context.Context, tenant Tenant, keys []K) (map[K]V, error) {
	return many(ctx, t, tenant, keys, func(r Result[V]) V { return r.Value })
}

// ReadMany is to GetOrCreateMany what Read is to GetOrCreate.
func (t *Table[K, V]) ReadMany(ctx context.Context, tenant Tenant, keys []K) (map[K]Result[V], error) {
	return many(ctx, t, tenant, keys, func(r Result[V]) Result[V] { return r })
}

func (t *Table[K, V]) one(ctx context.Context, tenant Tenant, key K, r read[K, V]) (Result[V], error) {
	call := struct { // in one allocation
		read  read[K, V]
		want  want[K, V]
		wants [1]*want[K, V]
	}{read: r, want: want[K, V]{key: key}}
	call.wants[0] = &call.want
	if err := t.fetch(ctx, tenant, &call.read, call.wants[:]); err != nil || call.want.item == nil {
		return Result[V]{}, err
	}
	return t.result(call.want.answer)
}

func many[K comparable, V, R any](ctx context.Context, t *Table[K, V], tenant Tenant, keys []K, pick func(Result[V]) R) (map[K]R, error) {
	if err := errors.Join(t.c.check(tenant), within("batch", len(keys), MaxBatch, "keys")); err != nil {
		return nil, err
	}
	found := make(map[K]R, len(keys))
	take := func(key K, a answer[K, V]) {
		if r, err := t.result(a); err == nil {
			found[key] = pick(r)
		} else {
			delete(found, key)
		}
	}

	var wants []*want[K, V]
	var room []want[K, V]
	for i, key := range keys {
		if _, repeated := found[key]; repeated {
			continue
		}
		if it := t.hit(ctx, tenant, key); it != nil {
			take(key, t.inMemory(it))
			continue
		}
		if room == nil {
			room, wants = make([]want[K, V], len(keys)-i), make([]*want[K, V], 0, len(keys)-i)
		}
		w := &room[len(wants)]
		w.key, wants = key, append(wants, w)
		found[key] = *new(R) // until it is known
	}
	if len(wants) == 0 {
		return found, nil
	}
	if err := t.fetch(ctx, tenant, &read[K, V]{}, wants); err != nil {
		return nil, err
	}
	for _, w := range wants {
		take(w.key, w.answer)
	}
	return found, nil
}

// An answer is an item and how it was come by.
type answer[K comparable, V any] struct {
	item   *item[K, V]
	source Source
	stale  bool
	owner  *read[K, V] // if the item is raw
}

func (t *Table[K, V]) inMemory(it *item[K, V]) answer[K, V] {
	stale := t.spec.ServeWhileRedisIsAway && !it.Tenant.State.backend.lease.Held(mono.Now())
	return answer[K, V]{item: it, source: FromMemory, stale: stale}
}

func (t *Table[K, V]) result(a answer[K, V]) (Result[V], error) {
	value, err := t.value(a.item)
	return Result[V]{Value: value, Source: a.source, Stale: a.stale}, err
}

func (t *Table[K, V]) value(it *item[K, V]) (V, error) {
	switch {
	case it.absent:
		return it.value, ErrNotFound
	case t.copies && !it.raw:
		return t.values.Copy(&it.value), nil
	default:
		return it.value, nil
	}
}
