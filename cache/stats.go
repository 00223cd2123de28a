package cache

import (
	"iter"
	"runtime"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/tenantcache/tenantcache/local"
)

// Counts says what this node has done for a table or a tenant. A read of a key
// counts as one of MemoryHits, Filtered, RedisHits and Misses, except for a Get
// that finds nothing.
type Counts struct {
	MemoryHits int64
	// Filtered is reads that the filter of Spec.ListKeys answered.
	Filtered  int64
	RedisHits int64
	// Misses is reads that began or joined a load, or waited for another node's.
	Misses int64

	// Loads is calls of a loader, not counting Audits, and LoadErrors those that failed.
	Loads, LoadErrors int64
	// RedisErrors is steps of reads that Redis failed, or the breaker refused.
	RedisErrors int64
	// TooLarge is values returned but not cached, for being past a limit.
	TooLarge int64
	// StaleHits is misses that were answered under Spec.StaleOnError.
	StaleHits int64
	// Refreshes is keys taken up under Spec.RefreshAhead.
	Refreshes int64
	// Bypassed is reads made while their tenant was bypassed.
	Bypassed int64
	// Audits is hits compared with the loader, and Mismatches those reported.
	Audits, Mismatches int64

	// Evictions is entries dropped from memory, or refused, for lack of room.
	Evictions int64
	// Entries and Bytes are what memory holds now. An entry that has expired or
	// was invalidated stays in them for up to about half a minute.
	Entries, Bytes int64
}

// Stats is this node's counts since New.
type Stats struct {
	Tables map[string]Counts
	// Bytes is the memory in use, with bookkeeping, and Budget its limit.
	Bytes, Budget int64
	// Tenants is how many the node now keeps state for.
	Tenants int
	// Invalidations is those asked of this node, and Unconfirmed those of them
	// that returned ErrNotConfirmed.
	Invalidations, Unconfirmed int64
}

// TenantStats is a tenant's counts, over all tables. They start again if the
// node forgets the tenant, which it may once that has no entries in memory.
type TenantStats struct {
	Counts
	// Bypassing is true while the tenant is bypassed.
	Bypassing bool
}

// Stats returns the counts of each table. Its cost does not grow with tenants.
func (c *Cache) Stats() Stats {
	s := Stats{
		Tables: make(map[string]Counts),
		Bytes:  c.memory.Bytes(), Budget: c.cfg.LocalBytes, Tenants: c.memory.TenantCount(),
		Invalidations: c.invalidations.Load(), Unconfirmed: c.unconfirmed.Load(),
	}
	for name, t := range c.tables.All() {
		s.Tables[name] = t.counts(&t.usage)
	}
	return s
}

// TenantStats returns the counts of one tenant.
func (c *Cache) TenantStats(t Tenant) TenantStats {
	if ts := c.memory.Known(string(t)); ts != nil {
		return tenantStats(ts)
	}
	return TenantStats{}
}

// Tenants yields the counts of each tenant that the node keeps state for.
func (c *Cache) Tenants() iter.Seq2[Tenant, TenantStats] {
	return func(yield func(Tenant, TenantStats) bool) {
		for name, ts := range c.memory.Tenants() {
			if !yield(Tenant(name), tenantStats(ts)) {
				return
			}
		}
	}
}

func tenantStats(ts *tenant) TenantStats {
	return TenantStats{Counts: ts.State.counters.counts(&ts.Usage), Bypassing: ts.State.meter.bypassed()}
}

type counter int

const (
	memoryHits counter = iota
	filtered
	redisHits
	misses
	loads
	loadErrors
	redisErrors
	tooLarge
	staleHits
	refreshes
	bypassed
	audits
	mismatches
	counterKinds
)

type counters struct {
	// Cores would fight over one number, so from its hotAfter-th memory hit on
	// they are counted in stripes. Most tenants never need the room.
	hot atomic.Pointer[xsync.Counter]
	of  [counterKinds]atomic.Int64
}

const hotAfter = 4096

// A tally is a table's counters and its use of memory.
type tally struct {
	counters
	usage local.Usage
}

func (t *Table[K, V]) count(ts *tenant, kind counter, n int) {
	t.tally.of[kind].Add(int64(n))
	ts.State.counters.of[kind].Add(int64(n))
}

func (t *Table[K, V]) countHit(ts *tenant) {
	t.tally.hit()
	if ts.State.counters.hit() {
		t.c.memory.Charge(ts, 128*int64(runtime.GOMAXPROCS(0)))
	}
}

// hit reports whether it made the stripes.
func (c *counters) hit() bool {
	if hot := c.hot.Load(); hot != nil {
		hot.Inc()
	} else if c.of[memoryHits].Add(1) == hotAfter {
		c.hot.Store(xsync.NewCounter())
		return true
	}
	return false
}

func (c *counters) memoryHits() int64 {
	n := c.of[memoryHits].Load()
	if hot := c.hot.Load(); hot != nil {
		n += hot.Value()
	}
	return n
}

func (c *counters) counts(u *local.Usage) Counts {
	n := func(kind counter) int64 { return c.of[kind].Load() }
	return Counts{
		MemoryHits: c.memoryHits(), Filtered: n(filtered), RedisHits: n(redisHits), Misses: n(misses),
		Loads: n(loads), LoadErrors: n(loadErrors), RedisErrors: n(redisErrors), TooLarge: n(tooLarge),
		StaleHits: n(staleHits), Refreshes: n(refreshes), Bypassed: n(bypassed), Audits: n(audits), Mismatches: n(mismatches),
		Evictions: u.Evictions.Load(), Entries: u.Entries.Load(), Bytes: u.Bytes.Load(),
	}
}
