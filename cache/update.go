package cache

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tenantcache/tenantcache/invalidation"
)

// Update runs write, typically a transaction from begin to commit, and then
// invalidates target: whether write succeeded, failed or panicked, and even if
// ctx has ended. It first leaves a note in Redis, so that if this process dies
// in between, the other nodes invalidate for it within two leases.
//
// write's context ends after Config.UpdateTimeout, and nothing may be
// committed after that. The error tells what happened:
//
//   - nil: write succeeded, and no node serves what target covers.
//   - ErrUpdateNotRun: write was not called, for a bad argument or because the
//     note could not be left.
//   - ErrUpdateFailed: write returned an error, which this one wraps.
//   - ErrNotConfirmed: write succeeded, and the invalidation is being retried.
func (c *Cache) Update(ctx context.Context, t Tenant, target Target, write func(context.Context) error) (err error) {
	change, backends, err := c.plan(t, Targets{target})
	if err == nil && write == nil {
		err = badConfig("Update's function is nil")
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return fmt.Errorf("%w: %w", ErrUpdateNotRun, err)
	}

	writeCtx, cancel := context.WithTimeout(ctx, c.cfg.UpdateTimeout)
	defer cancel()
	var intents []*invalidation.Intent
	met := true
	defer func() {
		for _, intent := range intents {
			intent.End(met)
		}
	}()
	deadline, _ := writeCtx.Deadline()
	for _, b := range backends {
		intent, err := b.bus.Intend(writeCtx, change, time.Until(deadline))
		if err != nil {
			return fmt.Errorf("%w: recording the intent: %w", ErrUpdateNotRun, err)
		}
		intents = append(intents, intent)
	}

	defer func() {
		// A commit that was cut short may still land after this invalidation.
		cutShort := err != nil && writeCtx.Err() != nil
		unconfirmed := c.invalidate(context.WithoutCancel(ctx), change, backends)
		met = unconfirmed == nil && !cutShort
		err = cmp.Or(err, unconfirmed)
	}()
	if err := write(writeCtx); err != nil {
		return fmt.Errorf("%w: %w", ErrUpdateFailed, err)
	}
	return nil
}
