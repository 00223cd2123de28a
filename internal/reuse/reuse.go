// Package reuse estimates, in a few kilobytes, what share of a stream of keys
// a cache of any size would hit.
//
// A small table of recent keys sees only repeats that come soon. So there are
// several, each for an eighth of the keys of the one before, chosen by hash,
// which lets it look eight times as far back. A repeat counts in the first
// table that sees it, and the tables' rates add up.
package reuse

import (
	"sync"
	"time"

	"github.com/tenantcache/tenantcache/internal/mono"
)

const (
	levels    = 7 // the last looks back over some 30 million keys
	levelBits = 3
	slotBits  = 7
	// A rate is taken over no fewer keys than this.
	minSample = 32

	// Bytes is the heap that an Estimator holds.
	Bytes = 8 << 10
)

// Estimator is safe for concurrent use.
type Estimator struct {
	mu     sync.Mutex
	window int
	levels [levels]level
}

type level struct {
	recent        [1 << slotBits]slot
	seen, repeats float64
}

type slot struct{ fingerprint, untilSecond uint32 }

// New returns an Estimator that follows about the last window keys, and more
// for repeats that are far apart.
func New(window int) *Estimator { return &Estimator{window: window} }

// Note takes the hash of a key that would be cached for ttl, and reports
// whether it was seen to repeat.
func (e *Estimator) Note(hash uint64, now mono.Time, ttl time.Duration) (repeated bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	fingerprint, at, sampledBy := uint32(hash>>32), hash%(1<<slotBits), hash>>slotBits
	for i := range e.levels {
		l := &e.levels[i]
		if l.seen++; l.seen > float64(max(2*minSample, e.window>>(i*levelBits))) {
			l.seen, l.repeats = l.seen/2, l.repeats/2
		}
		if s := &l.recent[at]; s.fingerprint != fingerprint || uint32(now/time.Second) > s.untilSecond {
			*s = slot{fingerprint, uint32((now + ttl) / time.Second)}
		} else if !repeated {
			l.repeats++
			repeated = true
		}
		if sampledBy%(1<<levelBits) != 0 {
			break
		}
		sampledBy >>= levelBits
	}
	return repeated
}

// Rate returns the share of recent keys that were repeats.
func (e *Estimator) Rate() (rate float64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for i := range e.levels {
		rate += e.levels[i].repeats / max(e.levels[i].seen, minSample)
	}
	return min(rate, 1)
}
