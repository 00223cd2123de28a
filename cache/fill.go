package cache

import (
	"cmp"
	"context"
	"time"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/internal/wait"
	"github.com/tenantcache/tenantcache/loader"
	"github.com/tenantcache/tenantcache/remote"
)

const (
	// How long a load waits for another node's claim before it loads by itself.
	// A nested one may be waiting, through other nodes, for its own parent.
	claimPatience  = 5 * time.Second
	nestedPatience = time.Second

	firstPoll, slowestPoll = time.Millisecond, 50 * time.Millisecond
)

// A task is one key of a load. It is the load's own copy of a want, whose
// caller may have gone.
type task[K comparable, V any] struct {
	want[K, V]
	call *loader.Call[K, answer[K, V]]
	err  error
}

// fill is the body of a load. It claims each key in Redis, loads those that it
// got, and then waits for the nodes that got the others.
func (r *read[K, V]) fill(ctx context.Context, wants []*want[K, V], calls []*loader.Call[K, answer[K, V]]) {
	t := r.table
	tasks := make([]*task[K, V], 0, len(calls))
	for _, call := range calls {
		if it := r.justFilled(call.ID); it != nil {
			call.Finish(t.inMemory(it), nil)
			continue
		}
		tasks = append(tasks, &task[K, V]{want: want[K, V]{key: call.ID, slot: wants[call.Index].slot}, call: call})
	}

	giveUp := mono.Now() + r.patience(ctx, calls)
	for poll := firstPoll; len(tasks) > 0 && ctx.Err() == nil; {
		mine, theirs, busy := r.claim(ctx, tasks, giveUp)
		if len(mine) > 0 {
			r.loadAndStore(ctx, mine)
		} else if busy {
			wait.For(ctx, nil, poll)
			poll = min(2*poll, slowestPoll)
		}
		tasks = theirs
	}
}

// justFilled finds what a load that ended since this read's miss has left.
func (r *read[K, V]) justFilled(key K) *item[K, V] {
	if r.refreshing || r.nested {
		return nil
	}
	if it, now := r.table.trusted(Tenant(r.tenant.Name), key); it != nil && now < it.expires {
		return it
	}
	return nil
}

func (r *read[K, V]) patience(ctx context.Context, calls []*loader.Call[K, answer[K, V]]) time.Duration {
	patience := min(claimPatience, r.table.c.cfg.LoadTimeout/2)
	if r.hurry > 0 {
		patience = min(patience, 2*r.hurry) // the holder may have lost Redis
	}
	switch {
	case !r.nested:
		return patience
	case r.table.loads.Enclosed(ctx, calls):
		return 0
	default:
		return min(patience, nestedPatience)
	}
}

// claim finishes the tasks that Redis can now answer, and sorts the rest into
// those to load and those to ask about again. Without a claim a task can still
// be loaded, but not stored.
func (r *read[K, V]) claim(ctx context.Context, tasks []*task[K, V], giveUp mono.Time) (mine, theirs []*task[K, V], busy bool) {
	t, redis := r.table, r.redis()
	if redis == nil {
		return tasks, nil, false
	}
	slots := make([]*remote.Slot, len(tasks))
	for i, k := range tasks {
		slots[i] = &k.slot
	}
	ctx, cancel := limited(ctx, r.hurry)
	defer cancel()
	if err := redis.Claim(ctx, &t.remote, slots, r.refreshing || t.spec.StaleOnError > 0); err != nil {
		r.redisFailed(err)
		return tasks, nil, false
	}
	now := mono.Now()
	for _, k := range tasks {
		switch {
		case k.slot.Claim != nil:
			mine = append(mine, k)
		case r.accept(&k.want, now) || r.refreshing && k.slot.Busy:
			k.call.Finish(k.answer, nil)
		case k.slot.Doomed || now >= giveUp:
			mine = append(mine, k)
		default:
			theirs, busy = append(theirs, k), busy || k.slot.Busy
		}
	}
	return mine, theirs, busy
}

// loadAndStore loads tasks, stores the results, and only then hands them out,
// so that other nodes find a value once its first reader has it.
func (r *read[K, V]) loadAndStore(ctx context.Context, tasks []*task[K, V]) {
	var claims []*remote.Claim
	for _, k := range tasks {
		if k.slot.Claim != nil {
			claims = append(claims, k.slot.Claim)
		}
	}
	redis, stop := r.tenant.State.redis, func() {}
	if len(claims) > 0 {
		stop = redis.Hold(ctx, claims)
	}
	defer func() { // also if the loader calls runtime.Goexit
		stop()
		if len(claims) > 0 {
			// The values are there, so a slow Redis is not waited for.
			usual := r.table.c.cfg.RedisTimeout / 8
			if err := redis.Settle(claims, min(usual, cmp.Or(r.hurry/2, usual))); err != nil {
				r.redisFailed(err)
			}
		}
		for _, k := range tasks {
			k.call.Finish(k.answer, k.err)
		}
	}()
	r.loadAll(ctx, tasks)
}
