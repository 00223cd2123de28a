package loader

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenantcache/tenantcache/internal/wait"
)

// How long a load queues behind a running one that it could not join.
const maxQueued = 500 * time.Millisecond

var errNoResult = errors.New("tenantcache: the load gave no result")

// Key is what callers must agree on to share a load.
type Key[K comparable] struct {
	Tenant string
	ID     K
	// Era changes with every invalidation that covers ID, so that no caller
	// joins a load that began before one.
	Era uint64
}

// Call is the load of one key.
type Call[K comparable, R any] struct {
	Key[K]
	// Index is the key's place in the Request that began the load.
	Index int

	flight   *flight
	finished atomic.Bool
	done     chan struct{}
	result   R
	err      error
}

// Request asks for one tenant's keys.
type Request[K comparable, R any] struct {
	Keys []Key[K]
	// Limit, if positive, caps the tenant's running loads.
	Limit int
	// Together gives all keys that need a new load to one Run.
	Together bool
	// Deaf is for a caller who may have missed an invalidation, and so joins
	// only a load that has not started.
	Deaf bool
	// Context adds values to the fresh context of a load. It is called before
	// Start returns.
	Context func(context.Context) context.Context
	// Run must Finish each call.
	Run func(ctx context.Context, calls []*Call[K, R])
}

// Group is the singleflight of one table. Unlike the usual kind, it shares
// single keys between batches, and knows whether a load has started.
type Group[K comparable, R any] struct {
	pool  *Pool
	mu    sync.Mutex
	calls map[Key[K]]*Call[K, R]
}

// A flight is one Run. Group.mu guards started and waiters.
type flight struct {
	ctx     context.Context // ends at the time limit, on Close, or with the Run
	cancel  context.CancelFunc
	after   <-chan struct{} // a call that it queues behind
	started bool
	waiters int
}

// NewGroup returns a Group whose loads run in pool.
func NewGroup[K comparable, R any](pool *Pool) *Group[K, R] {
	return &Group[K, R]{pool: pool, calls: make(map[Key[K]]*Call[K, R])}
}

// Start returns a call for each key, joined or new. The caller must Leave them.
// New loads do not end with ctx, unless ctx is a loader's.
func (g *Group[K, R]) Start(ctx context.Context, req *Request[K, R]) []*Call[K, R] {
	if parent := enclosing(ctx); parent != nil {
		return g.nest(ctx, parent, req)
	}
	calls := make([]*Call[K, R], len(req.Keys))
	var led []*Call[K, R]
	var f *flight
	g.mu.Lock()
	for i, key := range req.Keys {
		c := g.calls[key]
		live := c != nil && !c.finished.Load() && c.flight.ctx.Err() == nil
		if !live || req.Deaf && c.flight.started {
			if f == nil || !req.Together {
				f = new(flight)
				f.ctx, f.cancel = g.pool.limited()
			}
			if live {
				f.after = c.done
			}
			c = &Call[K, R]{Key: key, Index: i, flight: f, done: make(chan struct{})}
			g.calls[key], led = c, append(led, c)
		}
		c.flight.waiters++
		calls[i] = c
	}
	g.mu.Unlock()
	for part := range req.runs(led) {
		g.launch(req, part)
	}
	return calls
}

// runs splits new calls into those of each Run.
func (req *Request[K, R]) runs(calls []*Call[K, R]) iter.Seq[[]*Call[K, R]] {
	if req.Together {
		return slices.Chunk(calls, max(1, len(calls)))
	}
	return slices.Chunk(calls, 1)
}

func (g *Group[K, R]) launch(req *Request[K, R], calls []*Call[K, R]) {
	f := calls[0].flight
	end := func(err error) {
		failAll(calls, err)
		f.cancel()
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, c := range calls {
			if g.calls[c.Key] == c {
				delete(g.calls, c.Key)
			}
		}
	}
	Guard(func() {
		ctx := req.Context(f.ctx)
		if err := g.pool.Go(func(context.Context) {
			err := errNoResult
			defer func() { end(err) }()
			err = cmp.Or(g.fly(ctx, req, calls), err)
		}); err != nil {
			end(err)
		}
	}, end)
}

// fly takes a slot before anything else, so that whoever holds a claim on a
// key is running, not queueing.
func (g *Group[K, R]) fly(ctx context.Context, req *Request[K, R], calls []*Call[K, R]) error {
	f := calls[0].flight
	if f.after != nil {
		wait.For(ctx, f.after, maxQueued)
	}
	slot, err := g.pool.limiter.acquire(ctx, calls[0].Tenant, req.Limit)
	if err != nil {
		return err
	}
	defer g.pool.limiter.release(slot)
	g.mu.Lock()
	f.started = true
	g.mu.Unlock()
	if f.ctx.Err() == nil {
		g.run(ctx, nil, req, calls)
	}
	return context.Cause(ctx)
}

// Leave says that the caller waits for calls no longer. A load that has
// started goes on; one that still queues, with nobody left, is dropped.
func (g *Group[K, R]) Leave(calls []*Call[K, R]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range calls {
		if f := c.flight; f != nil {
			if f.waiters--; f.waiters == 0 && !f.started {
				f.cancel()
			}
		}
	}
}

// Finish gives the call its result, unless it has one.
func (c *Call[K, R]) Finish(result R, err error) {
	if c.finished.CompareAndSwap(false, true) {
		c.result, c.err = result, err
		close(c.done)
	}
}

// Fail is Finish with no value.
func (c *Call[K, R]) Fail(err error) {
	var zero R
	c.Finish(zero, err)
}

// Done is closed when the call has its result.
func (c *Call[K, R]) Done() <-chan struct{} { return c.done }

// Wait returns the call's result, or the error of ctx if that ends first.
func (c *Call[K, R]) Wait(ctx context.Context) (R, error) {
	if c.flight == nil {
		return c.result, c.err // nested, and so finished
	}
	select {
	case <-c.done:
		return c.result, c.err
	case <-c.flight.ctx.Done():
		// Nobody need wait for a loader that ignores its context.
		c.Fail(context.Cause(c.flight.ctx))
		<-c.done
		return c.result, c.err
	case <-ctx.Done():
		var zero R
		return zero, ctx.Err()
	}
}
