package cache

import (
	"context"
	"hash/maphash"
	"math/bits"
	"reflect"
	"sync/atomic"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/loader"
	"github.com/tenantcache/tenantcache/local"
	"github.com/tenantcache/tenantcache/remote"
)

// An item is a decoded entry. Once made, only refreshAt changes.
type item[K comparable, V any] struct {
	refreshAt atomic.Int64
	local.Entry[state]
	expires mono.Time
	key     K
	absent  bool
	raw     bool // too large to encode: the loader's own value, for one caller only
	value   V
}

// hit is the whole of a read that memory can answer. It allocates nothing.
func (t *Table[K, V]) hit(ctx context.Context, tenant Tenant, key K) *item[K, V] {
	it, now := t.trusted(tenant, key)
	if it == nil || now >= it.expires {
		return nil
	}
	// Redis may know of an invalidation that has not reached this node yet. A
	// caller may have the old value until it does, but a loader would put what
	// it derives from it in Redis, under the new version.
	if it.Tenant.State.redis != nil && loader.Inside(ctx) {
		return nil
	}
	t.c.memory.Hit(&it.Entry)
	t.countHit(it.Tenant)
	if t.watched {
		t.watch(it, now)
	}
	return it
}

// trusted returns the item for key if no invalidation that has returned, on
// any node, covers it. It may have expired.
func (t *Table[K, V]) trusted(tenant Tenant, key K) (*item[K, V], mono.Time) {
	now := mono.Now()
	e := t.c.memory.Find(t.hash(tenant, key))
	if e == nil || e.Table != &t.tally.usage {
		return nil, 0
	}
	it := e.Item.(*item[K, V])
	if it.key != key || e.Tenant.Name != string(tenant) {
		return nil, 0
	}
	// The lease first. A renewal applies what was missed and then extends the
	// lease, so the other order could pair old counters with a new lease.
	if !e.Tenant.State.backend.lease.Held(now) && !t.spec.ServeWhileRedisIsAway || !e.Tenant.Valid(&e.Basis) {
		return nil, 0
	}
	return it, now
}

func (t *Table[K, V]) hash(tenant Tenant, key K) uint64 {
	return maphash.Comparable(t.seed, key) ^ bits.RotateLeft64(maphash.String(t.seed, string(tenant)), 31)
}

// watch starts the background work that serving it may call for.
func (t *Table[K, V]) watch(it *item[K, V], now mono.Time) {
	if t.spec.RefreshAhead > 0 && int64(now) >= it.refreshAt.Load() {
		t.refreshSoon(it, now)
	}
	if t.c.cfg.Audit != nil {
		t.maybeAudit(it)
	}
}

// decode makes an item of an entry, and returns the heap that it holds.
func (r *read[K, V]) decode(key K, text string, e *remote.Entry, now mono.Time) (it *item[K, V], bytes int64, err error) {
	t := r.table
	it = &item[K, V]{absent: e.Absent}
	if !e.Absent {
		if it.value, err = t.values.Decode(e.Value); err != nil {
			return nil, 0, err
		}
		bytes = t.values.Size(e.Value) + int64(e.Overhead)
	}
	var keyBytes int64
	it.key, keyBytes = t.keys.Own(key)

	it.Item, it.Tenant, it.Table = it, r.tenant, &t.tally.usage
	it.Version, it.Key = t.version, local.DepOf(t.spec.Name, text)
	if len(e.Tags) > 0 {
		it.Tags = make([]local.Dep, len(e.Tags))
		for i, tag := range e.Tags {
			it.Tags[i] = local.DepOf(tagSpace, tag)
		}
	}
	it.Since(r.since)

	expires := t.expiry(e)
	it.expires = min(expires, now+t.spec.LocalTTL)
	it.Discard = min(e.Discard, it.expires+t.spec.StaleOnError)
	it.refreshAt.Store(int64(t.refreshTime(e)))
	return it, bytes + keyBytes + 8*int64(len(it.Tags)) + int64(reflect.TypeFor[item[K, V]]().Size()) + 8, nil
}

// expiry holds an entry to this table's TTL, even if an earlier release of the
// application stored it with a longer one.
func (t *Table[K, V]) expiry(e *remote.Entry) mono.Time { return min(e.Expires, e.Loaded+t.spec.TTL) }

// keep puts it in memory.
func (r *read[K, V]) keep(it *item[K, V], bytes int64) {
	if !r.direct {
		r.table.c.memory.Put(r.table.hash(Tenant(r.tenant.Name), it.key), &it.Entry, bytes)
	}
}
