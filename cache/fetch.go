package cache

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/loader"
	"github.com/tenantcache/tenantcache/local"
	"github.com/tenantcache/tenantcache/remote"
)

// Without LoadMany each key of a batch is a load with its own goroutine, so
// only this many are begun at a time.
const maxSeparateLoads = 1024

// A read is one call that memory could not answer. The loads that it begins
// share it, and may outlive the call.
type read[K comparable, V any] struct {
	load       func(context.Context, Tenant) (V, error) // in place of the table's loader
	cachedOnly bool
	refreshing bool // it replaces entries that have not expired yet

	table  *Table[K, V]
	tenant *tenant
	since  local.Tick // the tenant's invalidations before anything was fetched
	leased bool       // it has heard of all that returned before it began
	nested bool       // a loader made it
	direct bool       // it uses no cache, and fills none
	cutOff bool       // Redis has just failed it
	hurry  time.Duration
}

// A want is one key of a read, and then its answer.
type want[K comparable, V any] struct {
	key  K
	slot remote.Slot
	answer[K, V]
}

// fetch answers wants from Redis, and the rest from the loader.
func (t *Table[K, V]) fetch(ctx context.Context, tenant Tenant, r *read[K, V], wants []*want[K, V]) (err error) {
	if err := t.c.check(tenant); err != nil {
		return err
	}
	for _, w := range wants {
		if w.slot.Key, err = t.text(w.key); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ts, err := t.c.tenant(tenant)
	if err != nil {
		return err
	}

	r.hurry = t.c.hurry(ctx)
	redisCtx, cancel := limited(ctx, r.hurry)
	defer cancel()
	if bus := ts.State.backend.bus; bus != nil {
		bus.Serve(redisCtx, t.c.cfg.RedisTimeout)
	}
	r.begin(t, ts)
	r.nested = loader.Inside(ctx)

	wants = r.filter(wants)
	r.meter(wants)
	wants = r.fromRedis(redisCtx, wants)
	switch {
	case len(wants) == 0:
		return nil
	case r.cachedOnly:
		return ctx.Err()
	}
	return r.fromLoader(ctx, wants)
}

// hurry returns how long each step in Redis may take, so that a caller with a
// near deadline has half its time for the loader. Zero means the usual limit.
func (c *Cache) hurry(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		if quarter := time.Until(deadline) / 4; quarter < 2*c.cfg.RedisTimeout {
			return max(1, quarter)
		}
	}
	return 0
}

func limited(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if d == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, d)
}

// begin notes where the node stands. The order matters: the lease vouches for
// the counters, and a failed invalidation is pending before it advances them.
func (r *read[K, V]) begin(t *Table[K, V], ts *tenant) {
	b := ts.State.backend
	r.table, r.tenant = t, ts
	r.leased = b.lease.Held(mono.Now())
	r.since = ts.Now()
	r.direct = b.bus != nil && b.bus.Pending(ts.Name)
}

// redis returns the way to the tenant's entries in Redis, or nil if they must
// not be used.
func (r *read[K, V]) redis() *remote.Tenant {
	s := &r.tenant.State
	switch {
	case s.redis == nil || r.direct || r.cutOff || s.backend.bus.Pending(r.tenant.Name):
		return nil
	case r.table.c.cfg.WaitForReplicas > 0 && !s.backend.lease.Held(mono.Now()):
		return nil // this may be a primary that has been replaced
	}
	return s.redis
}

// fromRedis returns the wants that are left.
func (r *read[K, V]) fromRedis(ctx context.Context, wants []*want[K, V]) []*want[K, V] {
	t, redis := r.table, r.redis()
	if redis == nil || len(wants) == 0 {
		return wants
	}
	if err := redis.Read(ctx, &t.remote, slots(wants)); err != nil {
		r.cutOff = true
		r.redisFailed(err)
		return wants
	}
	now := mono.Now()
	return unanswered(wants, func(w *want[K, V]) {
		if r.accept(w, now) {
			t.count(r.tenant, redisHits, 1)
			if t.watched {
				t.watch(w.item, now)
			}
		}
	})
}

// accept answers w with the entry in its slot, if that will do.
func (r *read[K, V]) accept(w *want[K, V], now mono.Time) bool {
	e := &w.slot.Entry
	if !w.slot.Found || now >= r.table.expiry(e) || r.refreshing && now >= r.table.refreshTime(e) {
		return false
	}
	it, bytes, err := r.decode(w.key, w.slot.Key, e, now)
	if err != nil {
		r.table.c.log.Warn("an entry in Redis does not decode, and is loaded again", "table", r.table.spec.Name, "error", err)
		return false
	}
	r.keep(it, bytes)
	w.answer = answer[K, V]{item: it, source: FromRedis}
	return true
}

func (r *read[K, V]) redisFailed(err error) {
	if !errors.Is(err, context.Canceled) && !errors.Is(err, ErrClosed) {
		r.table.count(r.tenant, redisErrors, 1)
		r.table.c.log.Warn("Redis failed; reads go to the loader", "backend", r.tenant.State.backend.name, "error", err)
	}
}

// fromLoader joins or begins a load for each want, and waits for them.
func (r *read[K, V]) fromLoader(ctx context.Context, wants []*want[K, V]) error {
	t := r.table
	if r.load == nil && !t.spec.hasLoader() {
		return badConfig("table %q has no loader; read it with GetOrCreateFunc", t.spec.Name)
	}
	t.count(r.tenant, misses, len(wants))
	size := maxSeparateLoads
	if t.spec.LoadMany != nil {
		size = len(wants)
	}
	for part := range slices.Chunk(wants, size) {
		// A load may end with a value that only its own caller can have.
		for ; len(part) > 0; part = unanswered(part, nil) {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := r.await(ctx, t.loads, part); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *read[K, V]) await(ctx context.Context, loads *loader.Group[K, answer[K, V]], wants []*want[K, V]) error {
	t := r.table
	keys := make([]loader.Key[K], len(wants))
	for i, w := range wants {
		era := r.tenant.Era(t.version, local.DepOf(t.spec.Name, w.slot.Key), t.anyTag)
		keys[i] = loader.Key[K]{Tenant: r.tenant.Name, ID: w.key, Era: era}
	}
	calls := loads.Start(ctx, &loader.Request[K, answer[K, V]]{
		Keys: keys, Together: t.spec.LoadMany != nil, Deaf: !r.leased,
		Limit: r.tenant.State.maxLoads, Context: t.c.loadContext(ctx, r.tenant),
		Run: func(ctx context.Context, calls []*loader.Call[K, answer[K, V]]) { r.fill(ctx, wants, calls) },
	})
	defer loads.Leave(calls)

	r.softTimeout(ctx, wants, calls)
	var failure error
	for i, w := range wants {
		if w.item != nil {
			continue
		}
		a, err := calls[i].Wait(ctx)
		if failure = cmp.Or(failure, err); a.owner == nil || a.owner == r {
			w.answer = a
		}
	}
	if failure != nil && ctx.Err() == nil && r.mayServeStale() && len(r.serveStale(ctx, wants)) == 0 {
		return nil
	}
	return failure
}

func slots[K comparable, V any](wants []*want[K, V]) []*remote.Slot {
	all := make([]*remote.Slot, len(wants))
	for i, w := range wants {
		all[i] = &w.slot
	}
	return all
}

// unanswered calls try, if given, for each want without an answer, and returns
// those that still have none.
func unanswered[K comparable, V any](wants []*want[K, V], try func(*want[K, V])) (left []*want[K, V]) {
	for _, w := range wants {
		if w.item == nil && try != nil {
			try(w)
		}
		if w.item == nil {
			left = append(left, w)
		}
	}
	return left
}
