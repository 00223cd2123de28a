package cache

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/local"
)

// Bypass sends a tenant that the cache does not help straight to the loader,
// still deduplicated and limited, so that it fills neither memory nor Redis.
//
// A tenant is judged by the hit rate that it would have if it were cached: a
// miss on a key that it asked for recently counts as a hit. So it comes back by
// itself, and neither a cold start nor a bump keeps it out.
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

type bypass struct {
	Bypass
	// recent holds keys that missed: a fingerprint, and when they would expire.
	recent []atomic.Uint64
}

func newBypass(cfg *Bypass, budget int64) *bypass {
	if cfg == nil {
		return nil
	}
	return &bypass{
		Bypass: Bypass{Below: cmp.Or(cfg.Below, 0.2), Window: cmp.Or(cfg.Window, 1000)},
		recent: make([]atomic.Uint64, budget/256),
	}
}

func (b *bypass) bytes() int64 {
	if b == nil {
		return 0
	}
	return 8 * int64(len(b.recent))
}

// repeated notes a key, and reports whether an entry for it would still be there.
func (b *bypass) repeated(hash uint64, now mono.Time, ttl time.Duration) bool {
	slot := &b.recent[hash%uint64(len(b.recent))]
	if old := slot.Load(); old>>32 == hash>>32 && uint32(now/time.Second) <= uint32(old) {
		return true
	}
	slot.Store(hash>>32<<32 | uint64(uint32((now+ttl)/time.Second)))
	return false
}

// A meter follows one tenant's hit rate. Races only blur the estimate.
type meter struct {
	misses, repeats atomic.Int32 // in this window
	low             atomic.Int32 // windows in a row
	// The hits of each tier when the window began.
	memoryBefore, redisBefore atomic.Int64
}

func (m *meter) bypassed() bool { return m.low.Load() >= lowWindows }

// meter notes reads that memory missed, and makes r direct if its tenant is bypassed.
func (r *read[K, V]) meter(wants []*want[K, V]) {
	t, b, s := r.table, r.table.c.bypass, &r.tenant.State
	if b == nil || r.cachedOnly {
		return
	}
	m, now := &s.meter, mono.Now()
	for _, w := range wants {
		// With the era in the hash, a key is new again after its invalidation.
		era := r.tenant.Era(t.version, local.DepOf(t.spec.Name, w.slot.Key), nil)
		if b.repeated(t.hash(Tenant(r.tenant.Name), w.key)^era*0x9e3779b97f4a7c15, now, t.spec.TTL) {
			if float64(m.repeats.Add(1)) >= b.Below*float64(b.Window) {
				m.low.Store(0)
			}
		}
		if int(m.misses.Add(1)) == b.Window {
			b.judge(s)
		}
	}
	if m.bypassed() {
		r.direct = true
		t.count(r.tenant, bypassed, len(wants))
	}
}

// judge ends a window. Reads that Redis answered are among its misses.
func (b *bypass) judge(s *state) {
	m := &s.meter
	inMemory, inRedis := s.counters.memoryHits(), s.counters.of[redisHits].Load()
	memory := float64(inMemory - m.memoryBefore.Swap(inMemory))
	served := max(float64(inRedis-m.redisBefore.Swap(inRedis)), float64(m.repeats.Swap(0)))
	if (memory+served)/(memory+float64(m.misses.Swap(0))) >= b.Below {
		m.low.Store(0)
	} else if !m.bypassed() {
		m.low.Add(1)
	}
}

// Bypassed reports whether this node now bypasses the cache for t.
func (c *Cache) Bypassed(t Tenant) bool {
	if c.bypass == nil {
		return false
	}
	ts := c.memory.Known(string(t))
	return ts != nil && ts.State.meter.bypassed()
}
