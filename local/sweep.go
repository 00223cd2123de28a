package local

import (
	"time"

	"github.com/tenantcache/tenantcache/internal/mono"
)

// The index is swept in this many steps, one a second.
const sweepSteps = 32

// upkeep is the tier's one goroutine.
func (t *Tier[S]) upkeep() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for step := 0; ; {
		select {
		case <-t.stop:
			return
		case <-t.cramped:
			if n := t.index.size(); t.entries.Load() > int64(n) {
				t.index.grow(4 * n)
				t.charge(3 * 8 * int64(n))
			}
		case <-t.crowded:
			t.seatAll()
		case hash := <-t.unseated:
			t.reseat(hash)
		case <-ticker.C:
			t.sweep(step)
			step = (step + 1) % sweepSteps
		}
	}
}

// sweep frees entries that have expired or were invalidated. For a tenant at
// its limit it also frees those not read for a whole pass, to let new ones in.
func (t *Tier[S]) sweep(step int) {
	now := mono.Now()
	for e := range t.index.scan(uint64(step)*(1<<64/sweepSteps), sweepSteps) {
		idle := e.hits.Load() == 0
		if !idle {
			e.hits.Store(0)
		}
		if e.Discard <= now || !e.Tenant.Valid(&e.Basis) {
			t.Remove(e)
		} else if idle && e.Tenant.full.Load() {
			t.Remove(e)
			evicted(e)
		}
	}
	if step < sweepSteps-1 {
		return
	}
	// The pass has checked every entry against the older stamps.
	for _, tenant := range t.Tenants() {
		t.chargeStamps(tenant.age())
		tenant.full.Store(tenant.Limit > 0 && tenant.Usage.Bytes.Load() > tenant.Limit/8*7)
	}
}
