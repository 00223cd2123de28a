// Package mono reads the monotonic clock as a plain number, which is cheaper
// than time.Now and fits an atomic. Wall clocks play no part in any result.
package mono

import "time"

var start = time.Now()

// Time is an instant, as the time since the process started.
type Time = time.Duration

// Now reads the clock.
func Now() Time { return time.Since(start) }
