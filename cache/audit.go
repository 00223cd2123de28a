package cache

import (
	"cmp"
	"context"
	"math/rand/v2"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/internal/wait"
	"github.com/tenantcache/tenantcache/loader"
)

// Audit finds write paths that forgot to invalidate. It reloads a sample of
// hits in the background, and reports an entry that differs from the loader's
// value if no invalidation has covered it a lease later. It changes no entry.
//
// A value that differs on each load, such as one with the time in it, is
// reported too.
type Audit struct {
	// Rate is the share of hits to check. The default is one in 10,000. At most
	// four checks of a table are under way at once.
	Rate float64
	// Report, if set, is called with each finding, in place of a log line.
	Report func(Mismatch)
}

// Mismatch is an entry that differs from the database, with no invalidation to
// explain it.
type Mismatch struct {
	Tenant Tenant
	Table  string
	// Key is the key as it stands in Redis.
	Key string
	// Cached and Loaded are of the table's value type, or nil for an absent row.
	Cached, Loaded any
}

const maxAudits = 4

func (a *Audit) check() error {
	if a != nil && !(a.Rate >= 0 && a.Rate <= 1) {
		return badConfig("Audit.Rate is %v; it must be from 0 to 1", a.Rate)
	}
	return nil
}

func (t *Table[K, V]) maybeAudit(it *item[K, V]) {
	if rand.Float64() >= cmp.Or(t.c.cfg.Audit.Rate, 1e-4) || !t.spec.hasLoader() {
		return
	}
	if t.audits.Add(1) > maxAudits {
		t.audits.Add(-1)
		return
	}
	_ = t.c.loads.Go(func(ctx context.Context) { // fails only after Close
		defer t.audits.Add(-1)
		loader.Guard(func() { t.audit(ctx, it) }, func(err error) { t.c.log.Warn("Audit.Report panicked", "error", err) })
	})
}

func (t *Table[K, V]) audit(ctx context.Context, cached *item[K, V]) {
	c, ts := t.c, cached.Tenant
	text, _ := t.text(cached.key) // it had one when it was cached
	r := &read[K, V]{table: t, tenant: ts}
	var loaded *item[K, V]
	if err := c.chore(ts, func(ctx context.Context) error {
		values, err := r.callLoader(ctx, []K{cached.key})
		if err == nil {
			loaded, _, _, err = r.normalise(cached.key, text, values)
		}
		return err
	}); err != nil {
		return // says nothing about the entry
	}
	t.count(ts, audits, 1)
	if loaded.absent == cached.absent && t.values.Equal(&loaded.value, &cached.value) {
		return
	}

	// A writer commits first, so its invalidation may be on its way.
	wait.For(ctx, nil, c.cfg.Lease)
	if ctx.Err() != nil || !ts.State.backend.lease.Held(mono.Now()) || !ts.Valid(&cached.Basis) {
		return
	}
	t.count(ts, mismatches, 1)
	if c.cfg.Audit.Report == nil {
		c.log.Warn("an entry differs from the database, and nothing invalidated it", "table", t.spec.Name, "tenant", ts.Name, "key", text)
		return
	}
	show := func(it *item[K, V]) any {
		if it.absent {
			return nil
		}
		return t.values.Copy(&it.value)
	}
	c.cfg.Audit.Report(Mismatch{Tenant: Tenant(ts.Name), Table: t.spec.Name, Key: text, Cached: show(cached), Loaded: show(loaded)})
}
