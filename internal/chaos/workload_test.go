package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/tenantcache/tenantcache/cache"
)

func (b *board) attract(r ref) { b.busy[rand.IntN(len(b.busy))].Store(int32(r.index())) }

// pick returns a busy row, or any with a skew to low ids.
func (b *board) pick() ref {
	if rand.IntN(3) > 0 {
		return refAt(int(b.busy[rand.IntN(len(b.busy))].Load()))
	}
	return ref{rand.IntN(len(tenants)), rand.IntN(sourceCount), pickID()}
}

func pickID() int { return rand.IntN(1 + rand.IntN(1+rand.IntN(idCount))) }

// judge is check, but for the errors that Close causes.
func (n *node) judge(d due, how string, got value, err error) {
	if n.closing.Load() && (errors.Is(err, cache.ErrClosed) || errors.Is(err, context.Canceled)) {
		return
	}
	n.check(d, how, got, err)
}

// read makes one call, of any kind that the table allows.
func (n *node) read() {
	ctx, r := context.Background(), n.pick()
	t, tenant := n.tables[r.source][rand.IntN(len(n.tables[r.source]))], tenants[r.tenant]
	d := n.due(r)
	switch luck := rand.IntN(100); {
	case luck < 10:
		if v, ok, err := t.Get(ctx, tenant, r.id); ok || err != nil {
			n.judge(d, t.spec.Name+".Get", v, err)
		}
	case luck < 20 || t.spec.LoadPerCall:
		v, err := t.GetOrCreateFunc(ctx, tenant, r.id, func(_ context.Context, given cache.Tenant) (value, error) {
			return n.load(refOf(given, r.source, r.id))
		})
		n.judge(d, t.spec.Name+".GetOrCreateFunc", v, err)
	case luck < 25:
		n.readMany(t, d)
	case luck < 28: // a caller who may leave before its load ends
		ctx, cancel := context.WithTimeout(ctx, rand.N(5*time.Millisecond))
		defer cancel()
		if v, err := t.GetOrCreate(ctx, tenant, r.id); ctx.Err() == nil || !errors.Is(err, ctx.Err()) {
			n.judge(d, t.spec.Name+".GetOrCreate with a deadline", v, err)
		}
	case luck < 60:
		v, err := t.GetOrCreate(ctx, tenant, r.id)
		n.judge(d, t.spec.Name+".GetOrCreate", v, err)
	default:
		got, err := t.Read(ctx, tenant, r.id)
		n.judge(d, t.spec.Name+".Read from "+string(got.Source), got.Value, err)
	}
}

func (n *node) readMany(t table, first due) {
	dues, ids := []due{first}, []int{first.id}
	for id := pickID(); id < idCount && len(ids) < 8; id += 1 + rand.IntN(2) {
		if id != first.id {
			dues, ids = append(dues, n.due(ref{first.tenant, first.source, id})), append(ids, id)
		}
	}
	how := t.spec.Name + ".GetOrCreateMany"
	found, err := t.GetOrCreateMany(context.Background(), tenants[first.tenant], ids)
	if err != nil {
		n.judge(first, how, value{}, err)
		return
	}
	for _, d := range dues {
		if v, ok := found[d.id]; ok {
			n.judge(d, how, v, nil)
		} else {
			n.judge(d, how, v, cache.ErrNotFound)
		}
	}
}

// poller returns a function that reads again the latest busy rows, for as long
// as they are cached. Called often, it finds a copy that outlives its
// invalidation by only a moment.
func (n *node) poller() func() {
	const most = 160
	var watched []ref
	var turn int
	return func() {
		turn++
		if r := refAt(int(n.busy[turn%len(n.busy)].Load())); !slices.Contains(watched, r) {
			watched = slices.Insert(watched[:min(len(watched), most-1)], 0, r)
		}
		// Without a lease each read is a round trip, and few fit.
		begun := time.Now()
		for range n.cfg.Pace.Sweeps {
			watched = slices.DeleteFunc(watched, func(r ref) bool { return time.Since(begun) < time.Millisecond && !n.poll(r) })
		}
	}
}

// poll reports whether r was cached.
func (n *node) poll(r ref) bool {
	d := n.due(r)
	v, ok, err := n.tables[r.source][0].Get(context.Background(), tenants[r.tenant], r.id)
	if ok || err != nil {
		n.judge(d, "a poll", v, err)
	}
	return ok || err != nil
}

// target returns one of the ways to cover r, in every table that it feeds.
func (n *node) target(r ref) cache.Target {
	luck := rand.IntN(1000)
	if r.tenant == stormy {
		luck /= 20
	}
	tables := n.tables[r.source]
	switch {
	case luck < 3:
		return cache.WholeTenant()
	case luck < 15:
		return tables[0].spec.Version
	case tables[0].spec.Tags != nil && rand.IntN(2) == 0:
		return cache.Tags(tagOf(r.id))
	}
	var keys cache.Targets
	for _, t := range tables {
		keys = append(keys, t.Keys(r.id, pickID()))
	}
	return keys
}

// write changes one row and invalidates it, in any of the ways there are.
func (n *node) write() {
	ctx, r := context.Background(), n.pick()
	if r.tenant == orphaned {
		return
	}
	n.attract(r)
	tenant, target, t := tenants[r.tenant], n.target(r), n.tables[r.source][0]
	version, isVersion := target.(cache.Version)
	switch luck := rand.IntN(100); {
	case luck < 25:
		n.update(r, target)
	case luck < 35 && len(n.tables[r.source]) == 1 && !t.spec.LoadPerCall:
		w := n.commit(r)
		d := n.due(r)
		v, err := t.Refresh(ctx, tenant, r.id)
		if errors.Is(err, cache.ErrNotConfirmed) || errors.Is(err, cache.ErrClosed) || n.closing.Load() {
			n.finish(w, cache.ErrNotConfirmed)
			return
		}
		n.finish(w, nil)
		d.confirmed = max(d.confirmed, w.generation)
		n.judge(d, t.spec.Name+".Refresh", v, err)
	case isVersion:
		w := n.commit(r)
		n.finish(w, n.cache.Bump(ctx, tenant, version))
	default:
		w := n.commit(r)
		n.finish(w, n.cache.Invalidate(ctx, tenant, target))
	}
}

func (n *node) update(r ref, target cache.Target) {
	var w write
	err := n.cache.Update(context.Background(), tenants[r.tenant], target, func(context.Context) error {
		if rand.IntN(10) == 0 {
			return errDatabase // rolled back
		}
		w = n.commit(r)
		time.Sleep(rand.N(5 * time.Millisecond))
		return nil
	})
	switch committed := w.generation > 0; {
	case committed:
		n.finish(w, err)
	case !errors.Is(err, cache.ErrUpdateNotRun) && !errors.Is(err, cache.ErrUpdateFailed):
		n.violate(fmt.Sprintf("wrong error: an Update that committed nothing gave %v", err))
	}
}

// finish takes what the invalidation of w returned.
func (n *node) finish(w write, err error) {
	switch {
	case err == nil:
		n.confirm(w)
		n.counts[confirmedInvalidations].Add(1)
	case n.closing.Load():
	case errors.Is(err, cache.ErrNotConfirmed):
		raise(&n.own[w.index()], w.generation)
		n.counts[failedInvalidations].Add(1)
	default:
		n.violate(fmt.Sprintf("wrong error: an invalidation of %v gave %v", w.ref, err))
	}
}

// dieWriting kills the process between an Update's commit and its invalidation.
func (n *node) dieWriting(r ref) {
	for { // until Redis takes the intent
		_ = n.cache.Update(context.Background(), tenants[r.tenant], n.target(r), func(context.Context) error {
			n.commit(r)
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		})
		time.Sleep(tick)
	}
}
