package local

import (
	"hash/maphash"
	"math"
	"sync"
	"sync/atomic"
)

// Dep names something that can be invalidated: a version, a key or a tag. It
// is a hash, and a collision can only invalidate more.
type Dep uint64

var seed = maphash.MakeSeed()

// DepOf returns the Dep of a name within a space.
func DepOf(space, name string) Dep {
	return Dep(maphash.Comparable(seed, [2]string{space, name}))
}

// Tick is a reading of the node's logical clock. No two invalidations share one.
type Tick = uint64

var ticks atomic.Uint64

const (
	// A tenant remembers at most twice this many invalidations. Older ones
	// cover everything that has not been checked since.
	stampsPerAge = 4096
	stampBytes   = 40

	dead = math.MaxUint64
)

// Basis is what an entry depends on, and the tick up to which none of that
// has been invalidated.
type Basis struct {
	Version, Key Dep
	Tags         []Dep
	checked      atomic.Uint64
}

// Since sets the tick that was read before the entry's value was fetched.
func (b *Basis) Since(t Tick) { b.checked.Store(t) }

// Ledger records one tenant's invalidations on this node.
type Ledger struct {
	latest atomic.Uint64 // the tick of the last one

	mu     sync.RWMutex
	floor  Tick // anything checked before it is void
	young  map[Dep]Tick
	old    map[Dep]Tick
	oldTop Tick // no stamp in old is later
}

// Now returns the tick to give Since. Read it before fetching the value.
func (l *Ledger) Now() Tick { return min(l.latest.Load(), dead-1) }

// Valid reports whether nothing that b depends on has been invalidated. While
// the tenant is quiet that is one comparison, however many tags there are.
func (l *Ledger) Valid(b *Basis) bool {
	return b.checked.Load() == l.latest.Load() || l.recheck(b)
}

func (l *Ledger) recheck(b *Basis) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.last(b.Version, b.Key, b.Tags) > b.checked.Load() {
		return false
	}
	b.checked.Store(l.latest.Load())
	return true
}

// Era returns a number that changes whenever one of the deps is invalidated.
func (l *Ledger) Era(version, key Dep, tags []Dep) Tick {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.floor == dead {
		return ticks.Add(1) // it hears of nothing any more
	}
	return l.last(version, key, tags)
}

func (l *Ledger) last(version, key Dep, tags []Dep) Tick {
	last := max(l.floor, l.young[version], l.old[version], l.young[key], l.old[key])
	for _, tag := range tags {
		last = max(last, l.young[tag], l.old[tag])
	}
	return last
}

// The methods below return the change in the bytes that the ledger holds.

// stamp invalidates deps, all at once.
func (l *Ledger) stamp(deps []Dep) int64 {
	return l.change(func() {
		if len(l.young)+len(deps) > stampsPerAge {
			l.rotate()
		}
		if l.young == nil {
			l.young = make(map[Dep]Tick)
		}
		now := ticks.Add(1)
		for _, dep := range deps {
			l.young[dep] = now
		}
		l.latest.Store(now)
	})
}

// void invalidates everything.
func (l *Ledger) void() int64 {
	return l.change(func() {
		l.floor, l.young, l.old = ticks.Add(1), nil, nil
		l.latest.Store(l.floor)
	})
}

// kill invalidates everything, including what is yet to be fetched.
func (l *Ledger) kill() int64 {
	return l.change(func() {
		l.floor, l.young, l.old = dead, nil, nil
		l.latest.Store(dead)
	})
}

// age forgets the older half of the stamps.
func (l *Ledger) age() int64 { return l.change(l.rotate) }

func (l *Ledger) rotate() {
	if len(l.old) > 0 {
		l.floor = max(l.floor, l.oldTop)
	}
	l.old, l.young, l.oldTop = l.young, nil, l.latest.Load()
}

func (l *Ledger) change(fn func()) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.floor == dead {
		return 0
	}
	before := l.bytes()
	fn()
	return l.bytes() - before
}

func (l *Ledger) bytes() (n int64) {
	const emptyMap = 160
	for _, stamps := range [...]map[Dep]Tick{l.young, l.old} {
		if stamps != nil {
			n += emptyMap + int64(len(stamps))*stampBytes
		}
	}
	return n
}
