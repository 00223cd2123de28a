package cache

import (
	"context"
	"fmt"
)

// PurgeProgress is how far a Purge has come.
type PurgeProgress struct {
	// Removed counts keys.
	Removed int
	// Done is true in the last report of a Purge that succeeded.
	Done bool
}

// Purge invalidates a tenant and removes all of its Redis keys, including the
// user's own from package tenantredis. It scans in small steps, so Redis stays
// responsive, and calls each progress function after every step.
//
// Stop the tenant's traffic first: a key written meanwhile may stay. After an
// error it is safe to call again.
func (c *Cache) Purge(ctx context.Context, t Tenant, progress ...func(PurgeProgress)) error {
	change, backends, err := c.plan(t, Targets{WholeTenant()})
	if err == nil {
		err = c.invalidate(ctx, change, backends)
	}
	if err != nil {
		return err
	}
	var p PurgeProgress
	report := func() {
		for _, fn := range progress {
			fn(p)
		}
	}
	for _, b := range backends {
		if err := b.store.Scan(ctx, string(t), "*", func(keys []string) error {
			n, err := b.store.Unlink(ctx, keys)
			p.Removed += n
			report()
			return err
		}); err != nil {
			return fmt.Errorf("tenantcache: purge stopped after %d keys: %w", p.Removed, err)
		}
	}
	p.Done = true
	report()
	return nil
}
