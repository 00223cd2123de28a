package invalidation

import (
	"sync/atomic"

	"github.com/tenantcache/tenantcache/internal/mono"
)

// Lease is a node's permission to serve from memory. While it is held, every
// invalidation that has returned anywhere has been applied here. The zero
// Lease is not held.
type Lease struct{ until atomic.Int64 }

// Held must be given a fresh reading of the clock, and asked before anything
// that the lease vouches for is looked at.
func (l *Lease) Held(now mono.Time) bool { return int64(now) < l.until.Load() }

// Set makes the lease last until t.
func (l *Lease) Set(t mono.Time) { l.until.Store(int64(t)) }
