package cache

import (
	"cmp"
	"sync/atomic"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/internal/reuse"
	"github.com/tenantcache/tenantcache/local"
)

// Bypass sends a tenant that the cache does not help straight to the loader,
// still deduplicated and limited, so that it fills neither memory nor Redis.
//
// A tenant is judged by the hit rate that it would have if it were cached: a
// miss on a key that it has asked for within the TTL counts as a hit. So it
// comes back by itself, and neither a cold start nor a bump keeps it out.
type Bypass struct {
	// Below is the hit rate under which a tenant is bypassed. The default is 0.2.
	Below float64
	// Window is how many misses a rate is taken over. Three low ones in a row
	// begin a bypass. The default is 1,000.
	Window int
}

const lowWindows = 3

func (b *Bypass) check() error {
	if b != nil && (!(b.Below >= 0 && b.Below < 1) || b.Window < 0) {
		return badConfig("Bypass needs a Below from 0 to under 1, and a Window that is not negative")
	}
	return nil
}

func (b *Bypass) below() float64 { return cmp.Or(b.Below, 0.2) }
func (b *Bypass) window() int    { return cmp.Or(b.Window, 1000) }

// A meter follows one tenant's hit rate. Races only blur the estimate.
type meter struct {
	misses atomic.Int32 // of memory, in this window
	low    atomic.Int32 // windows in a row
	// The hits of each tier when the window began.
	memoryBefore, redisBefore atomic.Int64
	// Only a tenant whose real hit rate has been low pays for an estimator. It
	// stays: the keys that were bypassed miss once more, and must count as repeats.
	repeats atomic.Pointer[reuse.Estimator]
}

func (m *meter) bypassed() bool { return m.low.Load() >= lowWindows }

// meter notes reads that memory missed, and makes r direct if its tenant is bypassed.
func (r *read[K, V]) meter(wants []*want[K, V]) {
	t, b, m := r.table, r.table.c.cfg.Bypass, &r.tenant.State.meter
	if b == nil || r.cachedOnly {
		return
	}
	now := mono.Now()
	for _, w := range wants {
		if repeats := m.repeats.Load(); repeats != nil {
			// With the era in the hash, a key is new again after its invalidation.
			era := r.tenant.Era(t.version, local.DepOf(t.spec.Name, w.slot.Key), nil)
			hash := t.hash(Tenant(r.tenant.Name), w.key) ^ era*0x9e3779b97f4a7c15
			if repeats.Note(hash, now, t.spec.TTL) && repeats.Rate() >= b.below() {
				m.low.Store(0)
			}
		}
		if int(m.misses.Add(1)) == b.window() {
			t.c.judge(r.tenant)
		}
	}
	if m.bypassed() {
		r.direct = true
		t.count(r.tenant, bypassed, len(wants))
	}
}

// judge ends a window. Reads that Redis answered are among its misses.
func (c *Cache) judge(ts *tenant) {
	b, s, m := c.cfg.Bypass, &ts.State, &ts.State.meter
	inMemory, inRedis := s.counters.memoryHits(), s.counters.of[redisHits].Load()
	memory, misses := float64(inMemory-m.memoryBefore.Swap(inMemory)), float64(m.misses.Swap(0))
	pays := func(hits float64) bool { return memory+hits >= b.below()*(memory+misses) }

	repeats := m.repeats.Load()
	switch {
	case pays(float64(inRedis - m.redisBefore.Swap(inRedis))):
		m.low.Store(0)
	case repeats == nil:
		m.low.Store(1)
		if m.repeats.CompareAndSwap(nil, reuse.New(b.window())) {
			c.memory.Charge(ts, reuse.Bytes)
		}
	case pays(repeats.Rate() * misses):
		m.low.Store(0)
	case !m.bypassed():
		m.low.Add(1)
	}
}

// Bypassed reports whether this node now bypasses the cache for t.
func (c *Cache) Bypassed(t Tenant) bool {
	if c.cfg.Bypass == nil {
		return false
	}
	ts := c.memory.Known(string(t))
	return ts != nil && ts.State.meter.bypassed()
}
