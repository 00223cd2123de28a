package cache

import (
	"context"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/internal/wait"
	"github.com/tenantcache/tenantcache/loader"
	"github.com/tenantcache/tenantcache/remote"
)

// A loader gets no stale value, since what it derives would be stored as fresh.
func (r *read[K, V]) mayServeStale() bool {
	return r.table.spec.StaleOnError > 0 && !r.nested && !r.refreshing
}

// softTimeout answers with stale values the wants whose loads take too long.
func (r *read[K, V]) softTimeout(ctx context.Context, wants []*want[K, V], calls []*loader.Call[K, answer[K, V]]) {
	if r.table.spec.SoftTimeout == 0 || !r.mayServeStale() {
		return
	}
	var slow []*want[K, V]
	deadline := mono.Now() + r.table.spec.SoftTimeout
	for i, call := range calls {
		if !wait.For(ctx, call.Done(), deadline-mono.Now()) {
			slow = append(slow, wants[i])
		}
	}
	r.serveStale(ctx, slow)
}

// serveStale answers wants with entries that have expired but were never
// invalidated, and returns those that have none. It looks afresh, so that an
// invalidation made while the loader ran counts too.
func (r *read[K, V]) serveStale(ctx context.Context, wants []*want[K, V]) []*want[K, V] {
	t := r.table
	serve := func(w *want[K, V], it *item[K, V], from Source, now mono.Time) {
		if now >= it.Discard {
			return
		}
		// A load, here or on another node, may just have stored a fresh one.
		stale := now >= it.expires || from == FromMemory && t.inMemory(it).stale
		w.answer = answer[K, V]{item: it, source: from, stale: stale}
		if stale {
			t.count(r.tenant, staleHits, 1)
		}
	}
	wants = unanswered(wants, func(w *want[K, V]) {
		if it, now := t.trusted(Tenant(r.tenant.Name), w.key); it != nil {
			serve(w, it, FromMemory, now)
		}
	})

	redis := r.redis()
	if redis == nil || len(wants) == 0 {
		return wants
	}
	// Slots of its own: a load that still runs reads those of the wants.
	seen := make([]*remote.Slot, len(wants))
	for i, w := range wants {
		seen[i] = &remote.Slot{Key: w.slot.Key}
	}
	if err := redis.Read(ctx, &t.remote, seen); err != nil {
		r.redisFailed(err)
		return wants
	}
	now := mono.Now()
	for i, s := range seen {
		if !s.Found {
			continue
		}
		if it, _, err := r.decode(wants[i].key, s.Key, &s.Entry, now); err == nil {
			serve(wants[i], it, FromRedis, now)
		}
	}
	return unanswered(wants, nil)
}
