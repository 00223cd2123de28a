// Package loader runs loads: one for all callers who want the same key, under
// a time limit, within limits for the node and each tenant, and safe from
// panics and cycles. It knows nothing of Redis.
//
// It is not a supported API: use package cache.
package loader

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenantcache/tenantcache/internal/wait"
)

var (
	// ErrPanic means that a loader panicked or called runtime.Goexit.
	ErrPanic = errors.New("tenantcache: the loader panicked")
	// ErrCycle means that a load needs its own result, or nests too deeply.
	ErrCycle = errors.New("tenantcache: loaders read each other in a cycle")

	errTimeout = fmt.Errorf("tenantcache: the load outlasted its time limit: %w", context.DeadlineExceeded)
)

// Config describes a Pool.
type Config struct {
	// Shared is how many loads may run at once, and Spare how many more for
	// tenants that have few running.
	Shared, Spare int
	// Timeout limits a load, with its wait for a slot.
	Timeout time.Duration
}

// Pool is what the loads of one node share.
type Pool struct {
	timeout time.Duration
	limiter limiter

	ctx    context.Context
	cancel context.CancelCauseFunc
	work   chan func(context.Context) // to an idle worker
	idle   atomic.Int64
	mu     sync.RWMutex // keeps new goroutines from racing with Close
	wg     sync.WaitGroup
}

// NewPool returns a Pool.
func NewPool(cfg Config) *Pool {
	p := &Pool{timeout: cfg.Timeout, work: make(chan func(context.Context)), limiter: limiter{shared: cfg.Shared, spare: cfg.Spare, tenants: make(map[string]*share)}}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	return p
}

// Go runs fn in the background, with a context that Close ends. After Close it
// returns the cause given to that instead.
func (p *Pool) Go(fn func(context.Context)) error {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.ctx.Err() != nil {
		return context.Cause(p.ctx)
	}
	select {
	case p.work <- fn:
	default:
		p.wg.Go(func() { p.worker(fn) })
	}
	return nil
}

// limited returns a load's fresh context.
func (p *Pool) limited() (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(p.ctx, p.timeout, errTimeout)
}

// worker stays for more work, since growing a new goroutine's stack would
// cost more than a quick load does.
func (p *Pool) worker(fn func(context.Context)) {
	for open := true; open; {
		fn(p.ctx)
		if open = p.idle.Add(1) <= int64(p.limiter.shared); open {
			fn, open = <-p.work
		}
		p.idle.Add(-1)
	}
}

// Close fails all loads with cause, and reports whether their loaders returned
// within d. It must be called only once.
func (p *Pool) Close(cause error, d time.Duration) bool {
	p.mu.Lock()
	p.cancel(cause)
	close(p.work)
	p.mu.Unlock()
	return wait.Group(&p.wg, d)
}

// Guard calls fn, and then failed if it panicked or is ending the goroutine.
func Guard(fn func(), failed func(error)) {
	returned := false
	defer func() {
		if returned {
			return
		}
		switch r := recover().(type) {
		case nil:
			failed(fmt.Errorf("%w: it called runtime.Goexit", ErrPanic))
		case error:
			failed(fmt.Errorf("%w: %w\n%s", ErrPanic, r, debug.Stack()))
		default:
			failed(fmt.Errorf("%w: %v\n%s", ErrPanic, r, debug.Stack()))
		}
	}()
	fn()
	returned = true
}
