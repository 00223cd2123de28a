// Package wait holds the bounded waits that the other packages share.
package wait

import (
	"context"
	"sync"
	"time"
)

// For waits until done is ready, d has passed or ctx has ended, and reports
// whether done was ready. With a nil done it is a sleep that ctx can cut short.
func For(ctx context.Context, done <-chan struct{}, d time.Duration) bool {
	select {
	case <-done:
		return true // even if d has passed already
	default:
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}

// Group waits at most d for wg, and reports whether it finished.
func Group(wg *sync.WaitGroup, d time.Duration) bool {
	done := make(chan struct{})
	go func() {
		wg.Wait()
		close(done)
	}()
	return For(context.Background(), done, d)
}

// Signal wakes the receiver of ch, which has room for one, without blocking.
func Signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
