package local

import (
	"iter"
	"math/bits"
	"sync"
	"sync/atomic"
)

// index finds entries by hash, without a lock. The memory budget bounds how
// many there are, so it never needs to grow.
type index[S any] struct {
	buckets []atomic.Pointer[Entry[S]]
	locks   [256]sync.Mutex // for writers, by bucket
}

func (x *index[S]) init(buckets int64) {
	x.buckets = make([]atomic.Pointer[Entry[S]], 1<<(bits.Len64(uint64(buckets))-1))
}

func (x *index[S]) bucket(hash uint64) uint64 { return hash & uint64(len(x.buckets)-1) }

func (x *index[S]) find(hash uint64) *Entry[S] {
	e := x.buckets[x.bucket(hash)].Load()
	for e != nil && e.hash != hash {
		e = e.next.Load()
	}
	return e
}

// update replaces the entry of a hash by what fn returns for it; nil stands
// for none. A removed entry keeps its link, for a reader that is standing on it.
func (x *index[S]) update(hash uint64, fn func(old *Entry[S]) *Entry[S]) {
	b := x.bucket(hash)
	mu := &x.locks[b%uint64(len(x.locks))]
	mu.Lock()
	defer mu.Unlock()

	link := &x.buckets[b]
	old := link.Load()
	for old != nil && old.hash != hash {
		link = &old.next
		old = link.Load()
	}
	var next *Entry[S]
	if old != nil {
		next = old.next.Load()
	}
	switch e := fn(old); e {
	case old:
	case nil:
		link.Store(next)
	default:
		e.next.Store(next)
		link.Store(e)
	}
}

// scan yields the entries of n buckets, wrapping around.
func (x *index[S]) scan(from uint64, n int) iter.Seq[*Entry[S]] {
	return func(yield func(*Entry[S]) bool) {
		for i := range uint64(n) {
			for e := x.buckets[x.bucket(from+i)].Load(); e != nil; e = e.next.Load() {
				if !yield(e) {
					return
				}
			}
		}
	}
}
