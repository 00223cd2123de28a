package cache

import (
	"context"
	"sync"
	"time"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/internal/wait"
	"github.com/tenantcache/tenantcache/loader"
	"github.com/tenantcache/tenantcache/remote"
)

// At most this many keys of a tenant wait for their refresh. The rest are
// taken up when they are next read.
const maxDue = 1024

// refresher gathers a table's keys that are due, by tenant.
type refresher[K comparable, V any] struct {
	// Apart from the table's other loads: a refresh may end with no value.
	loads *loader.Group[K, answer[K, V]]

	mu  sync.Mutex
	due map[*tenant]map[K]struct{}
}

// refreshTime returns from when a read of e starts a refresh.
func (t *Table[K, V]) refreshTime(e *remote.Entry) mono.Time {
	expires := t.expiry(e)
	return expires - min(t.spec.RefreshAhead, (expires-e.Loaded)/2)
}

// refreshSoon queues it. If it is still being read a little later, because the
// load failed or another node has the claim, it is queued again.
func (t *Table[K, V]) refreshSoon(it *item[K, V], now mono.Time) {
	window := min(t.spec.RefreshAhead, t.spec.MinTTL/2)
	if at := it.refreshAt.Load(); at > int64(now) || !it.refreshAt.CompareAndSwap(at, int64(now+window/4)) {
		return
	}
	f := &t.refresher
	f.mu.Lock()
	defer f.mu.Unlock()
	keys := f.due[it.Tenant]
	if keys == nil {
		if f.due == nil {
			f.due = make(map[*tenant]map[K]struct{})
		}
		keys = make(map[K]struct{})
		f.due[it.Tenant] = keys
		gather := time.Duration(0)
		if t.spec.LoadMany != nil {
			gather = min(window/8, (it.expires-now)/4, time.Second)
		}
		_ = t.c.loads.Go(func(ctx context.Context) { // fails only after Close
			wait.For(ctx, nil, gather)
			t.refresh(it.Tenant)
		})
	}
	if len(keys) < maxDue {
		keys[it.key] = struct{}{}
	}
}

// refresh is an ordinary load, under a claim that leaves the old entry
// readable. So an invalidation beats it as it beats any load.
func (t *Table[K, V]) refresh(ts *tenant) {
	f := &t.refresher
	f.mu.Lock()
	keys := f.due[ts]
	delete(f.due, ts)
	f.mu.Unlock()

	r := &read[K, V]{refreshing: true}
	if r.begin(t, ts); r.direct {
		return
	}
	wants := make([]*want[K, V], 0, len(keys))
	for key := range keys {
		text, _ := t.text(key) // it had one when it was cached
		wants = append(wants, &want[K, V]{key: key, slot: remote.Slot{Key: text}})
	}
	t.count(ts, refreshes, len(wants))
	if err := r.await(background(ts), f.loads, wants); err != nil && !t.c.closed.Load() {
		t.c.log.Warn("a refresh failed", "table", t.spec.Name, "tenant", ts.Name, "error", err)
	}
}
