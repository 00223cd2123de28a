package local

import (
	"iter"
	"math/bits"
	"sync"
	"sync/atomic"
)

const firstBuckets = 4096

// index finds entries by hash, without a lock. Only one goroutine may scan it
// and grow it.
type index[S any] struct {
	buckets atomic.Pointer[buckets[S]]
	growing atomic.Bool
	locks   [256]sync.Mutex // for writers, by the hash's first byte
}

// buckets are in the order of their hashes, so a share of them holds the same
// entries however many there are.
type buckets[S any] []atomic.Pointer[Entry[S]]

func (b buckets[S]) of(hash uint64) uint64 {
	i, _ := bits.Mul64(hash, uint64(len(b)))
	return i
}

func (b buckets[S]) find(hash uint64) *Entry[S] {
	e := b[b.of(hash)].Load()
	for e != nil && e.hash != hash {
		e = e.next.Load()
	}
	return e
}

func (x *index[S]) size() int { return len(*x.buckets.Load()) }

func (x *index[S]) find(hash uint64) *Entry[S] {
	b := x.buckets.Load()
	e := b.find(hash)
	if e == nil && (x.growing.Load() || x.buckets.Load() != b) {
		// The chain may have been taken apart under this reader.
		x.update(hash, func(found *Entry[S]) *Entry[S] { e = found; return found })
	}
	return e
}

// update replaces the entry of a hash by what fn returns for it; nil stands
// for none. A removed entry keeps its link, for a reader that is standing on it.
func (x *index[S]) update(hash uint64, fn func(old *Entry[S]) *Entry[S]) {
	mu := &x.locks[hash>>56]
	mu.Lock()
	defer mu.Unlock()

	b := *x.buckets.Load()
	link := &b[b.of(hash)]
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

// grow moves the entries to n buckets, a multiple of the number of locks.
func (x *index[S]) grow(n int) {
	to := make(buckets[S], n)
	for i := range x.locks {
		x.locks[i].Lock()
		defer x.locks[i].Unlock()
	}
	x.growing.Store(true)
	defer x.growing.Store(false)
	if x.buckets.Load() != nil {
		for e := range x.scan(0, 1) {
			e.next.Store(to[to.of(e.hash)].Swap(e))
		}
	}
	x.buckets.Store(&to)
}

// scan yields one part in parts of the entries, from a hash on, wrapping around.
func (x *index[S]) scan(from uint64, parts int) iter.Seq[*Entry[S]] {
	return func(yield func(*Entry[S]) bool) {
		b := *x.buckets.Load()
		for i := range len(b) / parts {
			for e := b[(int(b.of(from))+i)%len(b)].Load(); e != nil; {
				next := e.next.Load() // first, since grow relinks what it is given
				if !yield(e) {
					return
				}
				e = next
			}
		}
	}
}
