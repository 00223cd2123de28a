// Package local is the in-process tier. It knows nothing of Redis.
//
// ristretto decides what is admitted and evicted, within the memory budget: it
// hands out seats, by hash. The entries themselves are in an index in front of
// it, because ristretto's own lookups scale poorly on hot keys, and do not
// show a write at once.
//
// It is not a supported API: use package cache.
package local

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/internal/wait"
)

const (
	// ristretto hears of an entry's first hits, up to where its counters stop,
	// and after that of one in sampling.
	firstHits = 15
	sampling  = 64
)

// Entry is the tier's part of a cached item, which embeds it. S is what the
// user of the tier keeps for each tenant.
type Entry[S any] struct {
	// Discard is when the entry is of no more use.
	Discard mono.Time
	Basis

	// What a hit reads comes last, beside the item's own fields.
	hash uint64
	next atomic.Pointer[Entry[S]]
	hits atomic.Uint32 // since the last sweep, up to firstHits
	cost int32

	// Item is the item that embeds this Entry. Its type tells tables apart.
	Item   any
	Tenant *Tenant[S]
	Table  *Usage
}

// Usage is what a table or a tenant holds.
type Usage struct {
	Entries, Bytes, Evictions atomic.Int64
}

// Tier is one node's memory.
type Tier[S any] struct {
	index   index[S]
	tenants tenants[S]
	budget  int64
	entries atomic.Int64
	bytes   atomic.Int64 // of entries
	other   atomic.Int64 // of everything else
	stamps  atomic.Int64 // the part of other that is ledgers
	largest atomic.Pointer[Tenant[S]]

	// ristretto panics if it is closed while in use.
	open      *xsync.RBMutex
	closed    bool
	seats     atomic.Pointer[seats] // nil until memory is half full
	allSeated chan struct{}

	// Work for upkeep.
	cramped  chan struct{} // the index should grow
	crowded  chan struct{} // ristretto has started
	unseated chan uint64   // entries owed a seat at the largest tenant's cost
	stop     chan struct{}
	wg       sync.WaitGroup
}

// New returns a Tier that holds about budget bytes.
func New[S any](budget int64) *Tier[S] {
	t := &Tier[S]{
		budget: budget, open: xsync.NewRBMutex(), allSeated: make(chan struct{}),
		cramped: make(chan struct{}, 1), crowded: make(chan struct{}, 1), unseated: make(chan uint64, 4096), stop: make(chan struct{}),
	}
	t.tenants.init(budget)
	t.index.grow(firstBuckets)
	t.charge(8 * int64(firstBuckets+cap(t.unseated)))
	t.wg.Go(t.upkeep)
	return t
}

// Find returns the entry stored under hash, or nil. The caller must check that
// it is the one meant, and still valid.
func (t *Tier[S]) Find(hash uint64) *Entry[S] { return t.index.find(hash) }

// Hit notes that e was used.
func (t *Tier[S]) Hit(e *Entry[S]) {
	first := e.hits.Load() < firstHits
	if first {
		e.hits.Add(1)
	}
	if t.seats.Load() != nil && (first || rand.Uint32()%sampling == 0) {
		t.withSeats(func(s *seats) { s.Get(e.hash) })
	}
}

// Put stores e, which holds size bytes of heap, unless it is already void or
// its tenant is at its limit. It is visible at once, and may be evicted at any time.
func (t *Tier[S]) Put(hash uint64, e *Entry[S], size int64) {
	cost := size + seatBytes
	if cost > min(t.room()/2, 1<<30) || !e.Tenant.Valid(&e.Basis) {
		return
	}
	e.hash, e.cost = hash, int32(cost)
	var old *Entry[S]
	stored := false
	t.index.update(hash, func(current *Entry[S]) *Entry[S] {
		old = current
		growth := cost
		if old != nil && old.Tenant == e.Tenant {
			growth -= int64(old.cost)
			// A seat of about the right size is kept as it is.
			if growth <= int64(old.cost)/16 && -growth <= int64(old.cost)/4 {
				e.cost, growth = old.cost, 0
			}
		}
		if stored = e.Tenant.fits(growth); !stored {
			return old
		}
		t.count(old, -1)
		t.count(e, +1)
		return e
	})
	if !stored {
		return
	}
	if t.entries.Load() > int64(t.index.size()) {
		wait.Signal(t.cramped)
	}
	t.noteSize(e.Tenant)
	t.admit(e, old)
}

// Remove drops e, or an entry that has just replaced it.
func (t *Tier[S]) Remove(e *Entry[S]) {
	// The seat goes first. The other way round, a Put in between could lose
	// its seat and keep its entry.
	t.withSeats(func(s *seats) { s.Del(e.hash) })
	t.unlink(e.hash)
}

func (t *Tier[S]) unlink(hash uint64) (old *Entry[S]) {
	t.index.update(hash, func(e *Entry[S]) *Entry[S] {
		old = e
		t.count(e, -1)
		return nil
	})
	return old
}

func (t *Tier[S]) count(e *Entry[S], sign int64) {
	if e == nil {
		return
	}
	bytes := sign * int64(e.cost)
	t.entries.Add(sign)
	t.bytes.Add(bytes)
	for _, u := range [...]*Usage{e.Table, &e.Tenant.Usage} {
		u.Entries.Add(sign)
		u.Bytes.Add(bytes)
	}
}

// charge takes bytes that are not entries out of the budget.
func (t *Tier[S]) charge(bytes int64) {
	if bytes == 0 {
		return
	}
	t.other.Add(bytes)
	if s := t.seats.Load(); s != nil {
		s.UpdateMaxCost(t.room())
	}
}

// room is the part of the budget that is left for entries.
func (t *Tier[S]) room() int64 { return max(t.budget-t.other.Load(), t.budget/8) }

// Bytes returns the memory in use.
func (t *Tier[S]) Bytes() int64 { return t.bytes.Load() + t.other.Load() }

// Close drops everything and stops the Tier's goroutines. Calls that race with
// it, or follow it, are safe.
func (t *Tier[S]) Close() {
	close(t.stop)
	t.wg.Wait()
	t.open.Lock()
	t.closed = true
	t.open.Unlock()
	t.largest.Store(nil)
	t.seats.Load().Close()
	for e := range t.index.scan(0, 1) {
		t.unlink(e.hash)
	}
	for _, tenant := range t.tenants.byName.All() {
		t.drop(tenant)
	}
}
