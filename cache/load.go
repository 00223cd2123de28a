package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tenantcache/tenantcache/internal/codec"
	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/loader"
	"github.com/tenantcache/tenantcache/remote"
	"github.com/tenantcache/tenantcache/version"
)

// loadAll runs the user's code, and gives each task an answer or an error.
func (r *read[K, V]) loadAll(ctx context.Context, tasks []*task[K, V]) {
	t := r.table
	keys := make([]K, len(tasks))
	for i, k := range tasks {
		keys[i] = k.key
	}
	t.count(r.tenant, loads, 1)
	end := func(error) {}
	finish := func(err error) {
		for _, k := range tasks {
			if k.item == nil && k.err == nil {
				k.err = err
			}
			err = cmp.Or(err, k.err)
		}
		if err != nil {
			t.count(r.tenant, loadErrors, 1)
		}
		end(err)
	}
	loader.Guard(func() {
		ctx, end = t.c.trace(ctx, Operation{Name: "load", Tenant: Tenant(r.tenant.Name), Table: t.spec.Name, Count: len(keys)})
		loaded, err := r.callLoader(ctx, keys)
		if err == nil {
			for _, k := range tasks {
				k.err = r.take(k, loaded)
			}
		} else if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			err = context.Cause(ctx) // which says whether it was the time limit or Close
		}
		finish(err)
	}, finish)
}

// callLoader returns a way to look the loaded keys up.
func (r *read[K, V]) callLoader(ctx context.Context, keys []K) (func(K) (V, bool), error) {
	s, tenant := &r.table.spec, Tenant(r.tenant.Name)
	var value V
	var err error
	switch {
	case r.load != nil:
		value, err = r.load(ctx, tenant)
	case s.Load != nil && len(keys) == 1:
		value, err = s.Load(ctx, tenant, keys[0])
	default:
		values, err := s.LoadMany(ctx, tenant, keys)
		if errors.Is(err, ErrNotFound) {
			values, err = nil, nil
			if len(keys) > 1 {
				// Not wrapped: it would pass for the absence of every key.
				err = fmt.Errorf("tenantcache: LoadMany of %q returned ErrNotFound for a whole batch; leave absent keys out of the map", s.Name)
			}
		}
		return func(key K) (V, bool) { v, ok := values[key]; return v, ok }, err
	}
	if errors.Is(err, ErrNotFound) {
		return func(K) (V, bool) { return value, false }, nil
	}
	return func(K) (V, bool) { return value, true }, err
}

// take answers a task with its loaded value, and caches that if it may.
func (r *read[K, V]) take(k *task[K, V], loaded func(K) (V, bool)) error {
	t := r.table
	it, e, bytes, err := r.normalise(k.key, k.slot.Key, loaded)
	k.answer = answer[K, V]{item: it, source: FromLoader}
	switch {
	case errors.Is(err, codec.ErrTooLarge):
		r.tooLarge(err)
		value, _ := loaded(k.key)
		k.item, k.owner = &item[K, V]{value: value, raw: true}, r
	case err != nil:
		return fmt.Errorf("tenantcache: a value of table %q cannot be cached: %w", t.spec.Name, err)
	case e.Expires > e.Loaded && r.fits(&e):
		r.keep(it, bytes)
		if k.slot.Claim != nil {
			k.slot.Claim.Fill(e)
		}
		return nil
	}
	// An older value must not stay behind as the stale one.
	if old := t.c.memory.Find(t.hash(Tenant(r.tenant.Name), k.key)); old != nil {
		t.c.memory.Remove(old)
	}
	if k.slot.Claim != nil {
		k.slot.Claim.Delete()
	}
	return nil
}

// normalise encodes a loaded value and decodes it again, so that its first
// reader gets what all later ones will, and the loader keeps no hold on it.
func (r *read[K, V]) normalise(key K, text string, loaded func(K) (V, bool)) (it *item[K, V], e remote.Entry, bytes int64, err error) {
	value, found := loaded(key)
	if e, err = r.table.entry(key, value, found); err == nil {
		it, bytes, err = r.decode(key, text, &e, e.Loaded)
	}
	return it, e, bytes, err
}

// entry encodes a value, and decides its tags and its life.
func (t *Table[K, V]) entry(key K, value V, found bool) (remote.Entry, error) {
	s := &t.spec
	e := remote.Entry{Absent: !found, Loaded: mono.Now()}
	if !found {
		if s.Tags != nil {
			e.Tags = []string{version.AnyTag}
		}
		e.Expires = e.Loaded + s.NotFoundTTL
		e.Discard = e.Expires
		return e, nil
	}

	var err error
	if e.Value, err = t.values.Encode(value); err != nil {
		return e, err
	}
	if s.Tags != nil {
		e.Tags = slices.Compact(slices.Sorted(slices.Values(s.Tags(key, value))))
	}
	e.Expires = e.Loaded + s.MinTTL + rand.N(s.TTL-s.MinTTL+time.Nanosecond)
	e.Discard = e.Expires + s.StaleOnError
	if s.TTLFor != nil {
		end := e.Loaded + min(max(0, s.TTLFor(key, value)), 2*maxDuration)
		e.Expires, e.Discard = min(e.Expires, end), min(e.Discard, end)
	}
	return e, nil
}

// fits reports whether e is within the limits, and counts it if not.
func (r *read[K, V]) fits(e *remote.Entry) bool {
	err := cmp.Or(within("value", len(e.Value), MaxValueBytes, "bytes"), within("list", len(e.Tags), MaxTags, "tags"))
	for _, tag := range e.Tags {
		err = cmp.Or(err, within("tag", len(tag), MaxTagBytes, "bytes"))
	}
	if err != nil {
		r.tooLarge(err)
	}
	return err == nil
}

func (r *read[K, V]) tooLarge(err error) {
	r.table.count(r.tenant, tooLarge, 1)
	r.table.c.log.Warn("a value is returned but not cached", "table", r.table.spec.Name, "error", err)
}
