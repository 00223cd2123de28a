package cache

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/bits-and-blooms/bloom/v3"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/local"
)

const (
	falsePositives = 0.001
	// After this many invalidated keys a filter is built anew.
	maxAdmitted  = 10_000
	admittedSize = 24
	// A table's keys are listed at most this often, and for at most a tenth of the time.
	minListPause = time.Second
)

// A filter knows which keys a tenant's table lacks. It is like a cached
// absence of all of them: the same lease and the same invalidations govern it,
// except that an invalidated key is let through and spoils nothing else.
type filter struct {
	local.Basis
	listed   *bloom.BloomFilter // nil while it is being built, or if that failed
	admitted map[local.Dep]struct{}
	bytes    int64
	expires  mono.Time
	building bool
	retryAt  mono.Time
}

// filters are one tenant's, by table. The lock covers their fields.
type filters struct {
	sync.RWMutex
	byTable map[string]*filter
}

// filter answers the wants whose rows cannot exist, and returns the rest.
func (r *read[K, V]) filter(wants []*want[K, V]) []*want[K, V] {
	t := r.table
	if t.spec.ListKeys == nil || !r.leased || r.nested || r.direct {
		return wants
	}
	all := r.tenant.State.filters.Load()
	if all == nil {
		r.tenant.State.filters.CompareAndSwap(nil, &filters{byTable: make(map[string]*filter)})
		all = r.tenant.State.filters.Load()
	}

	all.RLock()
	f, now := all.byTable[t.spec.Name], mono.Now()
	usable := f != nil && f.listed != nil && now < f.expires && r.tenant.Valid(&f.Basis)
	rebuild := !usable && !r.cachedOnly && (f == nil || !f.building && now >= f.retryAt)
	if usable {
		wants = unanswered(wants, func(w *want[K, V]) {
			if _, ok := f.admitted[local.DepOf(t.spec.Name, w.slot.Key)]; !ok && !f.listed.TestString(w.slot.Key) {
				w.answer = answer[K, V]{item: t.absent, source: FromMemory}
				t.count(r.tenant, filtered, 1)
			}
		})
	}
	all.RUnlock()
	if rebuild {
		t.rebuild(r.tenant, all, f)
	}
	return wants
}

// rebuild replaces old. The new filter is in place before the listing begins,
// so a row that the listing misses has its invalidation admitted.
func (t *Table[K, V]) rebuild(ts *tenant, all *filters, old *filter) {
	all.Lock()
	defer all.Unlock()
	if all.byTable[t.spec.Name] != old {
		return
	}
	if old != nil {
		t.c.memory.Charge(ts, -old.bytes)
	}
	begun := mono.Now()
	f := &filter{admitted: make(map[local.Dep]struct{}), expires: begun + t.spec.TTL, building: true}
	f.Version, f.Tags = t.version, t.anyTag
	f.Since(ts.Now())
	all.byTable[t.spec.Name] = f

	_ = t.c.loads.Go(func(context.Context) { // fails only after Close
		var listed *bloom.BloomFilter
		err := t.c.chore(ts, func(ctx context.Context) (err error) {
			listed, err = t.list(ctx, ts)
			return err
		})
		all.Lock()
		defer all.Unlock()
		now := mono.Now()
		f.building, f.retryAt = false, now+max(minListPause, 9*(now-begun))
		if err != nil {
			t.c.log.Warn("cannot build a key filter; reads go on without it", "table", t.spec.Name, "tenant", ts.Name, "error", err)
			return
		}
		f.listed = listed
		t.c.grow(ts, f, int64(listed.Cap()/8))
	})
}

func (t *Table[K, V]) list(ctx context.Context, ts *tenant) (*bloom.BloomFilter, error) {
	keys, err := t.spec.ListKeys(ctx, Tenant(ts.Name))
	if err != nil {
		return nil, err
	}
	// A tiny filter would miss its false-positive rate by far.
	bits, hashes := bloom.EstimateParameters(uint(max(len(keys), 256)), falsePositives)
	if limit := t.c.cfg.LocalBytes / 4; int64(bits/8) > limit {
		return nil, fmt.Errorf("%d keys need more than a quarter of LocalBytes", len(keys))
	}
	listed := bloom.New(bits, hashes)
	for _, key := range keys {
		if text, err := t.text(key); err == nil { // a bad key cannot be read either
			listed.AddString(text)
		}
	}
	return listed, nil
}

// admit lets an invalidated key through its table's filter from now on.
func (c *Cache) admit(ts *tenant, table string, key local.Dep) {
	all := ts.State.filters.Load()
	if all == nil {
		return
	}
	all.Lock()
	defer all.Unlock()
	f := all.byTable[table]
	if f == nil {
		return
	}
	if len(f.admitted) >= maxAdmitted {
		f.expires = 0
	} else if _, ok := f.admitted[key]; !ok {
		f.admitted[key] = struct{}{}
		c.grow(ts, f, admittedSize)
	}
}

func (c *Cache) grow(ts *tenant, f *filter, bytes int64) {
	f.bytes += bytes
	c.memory.Charge(ts, bytes)
}
