package cache

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tenantcache/tenantcache/local"
	"github.com/tenantcache/tenantcache/version"
)

// Invalidate drops a tenant's entries that targets cover, on every node. Call
// it after the write has committed, or use Update.
//
// Once it returns nil, no read that starts later gets such an entry that was
// loaded before the call. That takes a few round trips, or up to a lease if a
// node is dead or cut off. On ErrNotConfirmed, which includes ctx ending, the
// invalidation is retried in the background, and until it is through this node
// reads the tenant from the loader only.
func (c *Cache) Invalidate(ctx context.Context, t Tenant, targets ...Target) error {
	if len(targets) == 0 {
		return badConfig("Invalidate needs a target; InvalidateTenant covers everything")
	}
	change, backends, err := c.plan(t, Targets(targets))
	if err != nil {
		return err
	}
	return c.invalidate(ctx, change, backends)
}

// Bump is Invalidate of a version: of the tenant's entries in every table that
// uses v. Its cost does not depend on how many there are.
func (c *Cache) Bump(ctx context.Context, t Tenant, v Version) error { return c.Invalidate(ctx, t, v) }

// InvalidateTenant is Invalidate of all the tenant's entries. It leaves the
// tenant's own Redis data alone; Purge does not.
func (c *Cache) InvalidateTenant(ctx context.Context, t Tenant) error {
	return c.Invalidate(ctx, t, WholeTenant())
}

// InvalidateTags is Invalidate of the tenant's entries that carry any of tags,
// in every table. Its cost does not depend on how many there are.
func (c *Cache) InvalidateTags(ctx context.Context, t Tenant, tags ...string) error {
	return c.Invalidate(ctx, t, Tags(tags...))
}

// Invalidate is Cache.Invalidate of the tenant's entries for keys.
func (t *Table[K, V]) Invalidate(ctx context.Context, tenant Tenant, keys ...K) error {
	return t.c.Invalidate(ctx, tenant, t.Keys(keys...))
}

// plan checks an invalidation, and says what it changes and where.
func (c *Cache) plan(t Tenant, targets Targets) (change version.Change, backends []*backend, err error) {
	change.Tenant = string(t)
	if err = c.check(t); err == nil {
		err = targets.addTo(&change, c)
	}
	if err == nil && change.Len() > 0 {
		backends, err = c.backendsOf(t)
	}
	return change, backends, err
}

func (c *Cache) invalidate(ctx context.Context, change version.Change, backends []*backend) (err error) {
	if change.Len() == 0 {
		return nil
	}
	ctx, end := c.trace(ctx, Operation{Name: "invalidate", Tenant: Tenant(change.Tenant), Count: change.Len()})
	defer func() { end(err) }()
	c.invalidations.Add(1)
	if c.cfg.SingleProcess {
		c.apply(change)
		return nil
	}
	if err := each(backends, func(b *backend) error { return b.bus.Invalidate(ctx, change) }); err != nil {
		c.unconfirmed.Add(1)
		return fmt.Errorf("%w: %w", ErrNotConfirmed, err)
	}
	return nil
}

// CurrentVersion returns a number that changes when v is bumped or the whole
// tenant is invalidated, and may change at other times. Compare it for equality
// only. It asks Redis each time, and fails if Redis does.
func (c *Cache) CurrentVersion(ctx context.Context, t Tenant, v Version) (uint64, error) {
	if err := cmp.Or(c.check(t), c.checkVersion(v)); err != nil {
		return 0, err
	}
	ts, err := c.tenant(t)
	switch {
	case err != nil:
		return 0, err
	case c.cfg.SingleProcess:
		// From the start time, so that a restart repeats no number.
		return c.started + ts.Era(local.DepOf(versionSpace, string(v)), 0, nil), nil
	case ts.State.backend.bus.Pending(ts.Name):
		return 0, ErrNotConfirmed
	}
	n, err := ts.State.redis.Version(ctx, string(v))
	if err != nil {
		return 0, fmt.Errorf("tenantcache: reading a version: %w", err)
	}
	return n, nil
}
