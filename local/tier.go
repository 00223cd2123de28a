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

	"github.com/dgraph-io/ristretto/v2"
	"github.com/puzpuzpuz/xsync/v4"

	"github.com/tenantcache/tenantcache/internal/mono"
)

const (
	// What ristretto's two maps hold for each seat.
	seatBytes = 110
	// ristretto hears of an entry's first hits, up to where its counters stop,
	// and after that of one in sampling.
	firstHits = 15
	sampling  = 16
)

// Entry is the tier's part of a cached item, which embeds it. S is what the
// user of the tier keeps for each tenant.
type Entry[S any] struct {
	hash uint64
	next atomic.Pointer[Entry[S]]
	hits atomic.Uint32 // since the last sweep, up to firstHits
	cost int32

	// Item is the item that embeds this Entry. Its type tells tables apart.
	Item   any
	Tenant *Tenant[S]
	Table  *Usage
	Basis
	// Discard is when the entry is of no more use.
	Discard mono.Time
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
	bytes   atomic.Int64 // of entries
	other   atomic.Int64 // of everything else
	stamps  atomic.Int64 // the part of other that is ledgers
	largest atomic.Pointer[Tenant[S]]

	// ristretto panics if it is closed while in use.
	open   *xsync.RBMutex
	closed bool
	seats  *ristretto.Cache[uint64, struct{}]

	unseated chan uint64 // entries owed a seat at the largest tenant's cost
	stop     chan struct{}
	wg       sync.WaitGroup
}

// New returns a Tier that holds about budget bytes.
func New[S any](budget int64) (*Tier[S], error) {
	t := &Tier[S]{budget: budget, open: xsync.NewRBMutex(), unseated: make(chan uint64, 4096), stop: make(chan struct{})}
	t.tenants.init(budget)
	t.index.init(budget / 256)
	counters := int64(len(t.index.buckets)) * 4
	var err error
	t.seats, err = ristretto.NewCache(&ristretto.Config[uint64, struct{}]{
		NumCounters: counters, MaxCost: budget, BufferItems: 64, IgnoreInternalCost: true,
		OnEvict: func(i *ristretto.Item[struct{}]) { t.unseat(i.Key) },
		OnReject: func(i *ristretto.Item[struct{}]) {
			// It also rejects the second of two requests for one seat.
			if _, seated := t.seats.GetTTL(i.Key); !seated {
				t.unseat(i.Key)
			}
		},
	})
	if err != nil {
		return nil, err
	}
	const ristrettoBuffers = 320 << 10
	t.charge(int64(len(t.index.buckets))*8 + counters*4 + ristrettoBuffers)
	t.wg.Go(t.upkeep)
	return t, nil
}

// Find returns the entry stored under hash, or nil. The caller must check that
// it is the one meant, and still valid.
func (t *Tier[S]) Find(hash uint64) *Entry[S] { return t.index.find(hash) }

// Hit notes that e was used.
func (t *Tier[S]) Hit(e *Entry[S]) {
	if n := e.hits.Load(); n < firstHits {
		e.hits.Store(n + 1)
	} else if rand.Uint32()%sampling != 0 {
		return
	}
	t.withSeats(func() { t.seats.Get(e.hash) })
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
	t.noteSize(e.Tenant)
	t.withSeats(func() {
		t.seats.Get(hash) // a miss counts towards admission too
		if old != nil && old.cost == e.cost {
			return
		}
		if old != nil {
			t.seats.Del(hash) // growing in place would evict nothing
		}
		t.seat(e)
	})
}

// seat asks ristretto for a seat. When ristretto falls behind, the caller
// waits: a dropped request would leave an entry that nothing evicts.
func (t *Tier[S]) seat(e *Entry[S]) {
	for !t.seats.Set(e.hash, struct{}{}, int64(e.cost)) {
		t.seats.Wait()
	}
	if t.bytes.Load() > t.room()+t.budget/16 {
		t.seats.Wait()
	}
}

// Remove drops e, or an entry that has just replaced it.
func (t *Tier[S]) Remove(e *Entry[S]) {
	// The seat goes first. The other way round, a Put in between could lose
	// its seat and keep its entry.
	t.withSeats(func() { t.seats.Del(e.hash) })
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
	t.bytes.Add(bytes)
	for _, u := range [...]*Usage{e.Table, &e.Tenant.Usage} {
		u.Entries.Add(sign)
		u.Bytes.Add(bytes)
	}
}

// charge takes bytes that are not entries out of the budget.
func (t *Tier[S]) charge(bytes int64) {
	if bytes != 0 {
		t.other.Add(bytes)
		t.seats.UpdateMaxCost(t.room())
	}
}

// room is the part of the budget that is left for entries.
func (t *Tier[S]) room() int64 { return max(t.budget-t.other.Load(), t.budget/8) }

// Bytes returns the memory in use.
func (t *Tier[S]) Bytes() int64 { return t.bytes.Load() + t.other.Load() }

func (t *Tier[S]) withSeats(fn func()) {
	token := t.open.RLock()
	if !t.closed {
		fn()
	}
	t.open.RUnlock(token)
}

// Close drops everything and stops the Tier's goroutines. Calls that race with
// it, or follow it, are safe.
func (t *Tier[S]) Close() {
	close(t.stop)
	t.wg.Wait()
	t.open.Lock()
	t.closed = true
	t.open.Unlock()
	t.largest.Store(nil)
	t.seats.Close()
	for _, tenant := range t.tenants.byName.All() {
		t.drop(tenant)
	}
}
