package local

import (
	"math/bits"

	"github.com/dgraph-io/ristretto/v2"
)

// While memory is under half full there is nothing to decide, so ristretto is
// not started, and costs neither time nor room. From then on every entry needs
// a seat of it.

type seats = ristretto.Cache[uint64, struct{}]

// What ristretto's two maps hold for each seat.
const seatBytes = 110

// startSeating starts ristretto, and has upkeep seat the entries that are there.
func (t *Tier[S]) startSeating() {
	t.open.Lock()
	defer t.open.Unlock()
	if t.closed || t.seats.Load() != nil {
		return
	}
	counters := int64(1) << (bits.Len64(uint64(t.budget/64)) - 1)
	s, err := ristretto.NewCache(&ristretto.Config[uint64, struct{}]{
		NumCounters: counters, MaxCost: t.budget, BufferItems: 64, IgnoreInternalCost: true,
		OnEvict: func(i *ristretto.Item[struct{}]) { t.unseat(i.Key) },
		OnReject: func(i *ristretto.Item[struct{}]) {
			// It also rejects the second of two requests for one seat.
			if _, seated := t.seats.Load().GetTTL(i.Key); !seated {
				t.unseat(i.Key)
			}
		},
	})
	if err != nil {
		panic(err) // only for a setting of zero
	}
	t.seats.Store(s)
	const buffers = 320 << 10
	t.charge(counters*4 + buffers)
	t.crowded <- struct{}{}
}

// seatAll seats the entries from before ristretto, and tells it of their hits.
func (t *Tier[S]) seatAll() {
	defer close(t.allSeated)
	for e := range t.index.scan(0, 1) {
		t.withSeats(func(s *seats) {
			for range 1 + e.hits.Load() {
				s.Get(e.hash)
			}
			t.seat(s, e)
		})
	}
}

// admit asks for a seat for e, which has replaced old or nothing.
func (t *Tier[S]) admit(e, old *Entry[S]) {
	if t.seats.Load() == nil {
		if t.bytes.Load() > t.room()/2 {
			t.startSeating()
		}
		return
	}
	if t.bytes.Load() > t.room()/4*3 {
		select { // ristretto must know of every entry before memory is full
		case <-t.allSeated:
		case <-t.stop:
		}
	}
	t.withSeats(func(s *seats) {
		s.Get(e.hash) // a miss counts towards admission too
		if old != nil && old.cost == e.cost {
			return
		}
		if old != nil {
			s.Del(e.hash) // growing in place would evict nothing
		}
		t.seat(s, e)
	})
}

// seat asks ristretto for a seat. When ristretto falls behind, the caller
// waits: a dropped request would leave an entry that nothing evicts.
func (t *Tier[S]) seat(s *seats, e *Entry[S]) {
	for !s.Set(e.hash, struct{}{}, int64(e.cost)) {
		s.Wait()
	}
	if t.bytes.Load() > t.room()+t.budget/16 {
		s.Wait()
	}
}

// withSeats calls fn if ristretto is running.
func (t *Tier[S]) withSeats(fn func(*seats)) {
	if s := t.seats.Load(); s != nil {
		token := t.open.RLock()
		if !t.closed {
			fn(s)
		}
		t.open.RUnlock(token)
	}
}
