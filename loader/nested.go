package loader

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
)

// MaxDepth is how deeply loads may nest.
const MaxDepth = 256

// A frame is a running load, as its loader's context carries it.
type frame struct {
	parent *frame
	depth  int
	group  any // the *Group, whose type differs by table
	calls  any // its []*Call
	ended  atomic.Bool
}

type frameKey struct{}

// running spares reads the walk through their context when nothing is loading.
var running atomic.Int64

// Inside reports whether ctx belongs to a running load.
func Inside(ctx context.Context) bool { return enclosing(ctx) != nil }

func enclosing(ctx context.Context) *frame {
	if running.Load() == 0 {
		return nil
	}
	if f, _ := ctx.Value(frameKey{}).(*frame); f != nil && !f.ended.Load() {
		return f
	}
	return nil
}

func (g *Group[K, R]) run(ctx context.Context, parent *frame, req *Request[K, R], calls []*Call[K, R]) {
	f := &frame{parent: parent, depth: 1, group: g, calls: calls}
	if parent != nil {
		f.depth += parent.depth
	}
	running.Add(1)
	defer running.Add(-1)
	defer f.ended.Store(true)
	Guard(func() { req.Run(context.WithValue(ctx, frameKey{}, f), calls) }, func(err error) { failAll(calls, err) })
}

// nest loads on behalf of another load, on its goroutine and in its slot. It
// joins nothing: a load that has started may hold older data than the parent
// is entitled to, and one that has not may be waiting for the parent's slot.
func (g *Group[K, R]) nest(outer context.Context, parent *frame, req *Request[K, R]) []*Call[K, R] {
	calls := make([]*Call[K, R], len(req.Keys))
	for i, key := range req.Keys {
		calls[i] = &Call[K, R]{Key: key, Index: i, done: make(chan struct{})}
	}
	ctx, cancel := g.pool.limited()
	defer cancel()
	defer context.AfterFunc(outer, cancel)()
	loadCtx := req.Context(ctx)
	for part := range req.runs(calls) {
		err := context.Cause(ctx)
		if err == nil {
			err = g.cycle(parent, part)
		}
		if err == nil {
			g.run(loadCtx, parent, req, part)
			err = cmp.Or(context.Cause(ctx), errNoResult)
		}
		failAll(part, err)
	}
	return calls
}

// cycle finds an enclosing load that calls would repeat. Asking for only a
// part of an enclosing batch is no cycle: a role's parent may be in its batch.
func (g *Group[K, R]) cycle(parent *frame, calls []*Call[K, R]) error {
	if parent.depth >= MaxDepth {
		return fmt.Errorf("%w: they nest more than %d deep", ErrCycle, MaxDepth)
	}
	asked := ids(calls)
	for outer := range g.enclosingCalls(parent) {
		if !slices.ContainsFunc(outer, func(c *Call[K, R]) bool { return !asked[c.id()] }) {
			return fmt.Errorf("%w: key %v needs itself", ErrCycle, outer[0].ID)
		}
	}
	return nil
}

// Enclosed reports whether a load around the one that ctx belongs to is
// loading any of calls. Waiting for that load would be in vain.
func (g *Group[K, R]) Enclosed(ctx context.Context, calls []*Call[K, R]) bool {
	f := enclosing(ctx)
	if f == nil || f.parent == nil {
		return false
	}
	asked := ids(calls)
	for outer := range g.enclosingCalls(f.parent) {
		if slices.ContainsFunc(outer, func(c *Call[K, R]) bool { return asked[c.id()] }) {
			return true
		}
	}
	return false
}

func (g *Group[K, R]) enclosingCalls(from *frame) iter.Seq[[]*Call[K, R]] {
	return func(yield func([]*Call[K, R]) bool) {
		for f := from; f != nil; f = f.parent {
			if f.group == g && !yield(f.calls.([]*Call[K, R])) {
				return
			}
		}
	}
}

func (c *Call[K, R]) id() Key[K] { return Key[K]{Tenant: c.Tenant, ID: c.ID} }

func ids[K comparable, R any](calls []*Call[K, R]) map[Key[K]]bool {
	set := make(map[Key[K]]bool, len(calls))
	for _, c := range calls {
		set[c.id()] = true
	}
	return set
}

func failAll[K comparable, R any](calls []*Call[K, R], err error) {
	for _, c := range calls {
		c.Fail(err)
	}
}
