package cache

import (
	"context"
	"reflect"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/tenantcache/tenantcache/loader"
	"github.com/tenantcache/tenantcache/local"
	"github.com/tenantcache/tenantcache/remote"
	"github.com/tenantcache/tenantcache/version"
)

// state is what this node keeps for a tenant, beside its invalidations and its
// entries. Only reads create it, and the local tier bounds how many there are.
type state struct {
	backend  *backend
	redis    *remote.Tenant // nil under SingleProcess
	maxLoads int
	counters counters
	filters  atomic.Pointer[filters]
	meter    meter
}

type tenant = local.Tenant[state]

// tenant returns a tenant's state for a read.
func (c *Cache) tenant(name Tenant) (*tenant, error) {
	return c.memory.Tenant(string(name), func(t *tenant) (bytes int64, err error) {
		if t.State.backend, err = c.backendOf(name); err != nil {
			return 0, err
		}
		const mapSlot = 48
		bytes = int64(reflect.TypeFor[tenant]().Size()) + int64(len(name)) + mapSlot
		if store := t.State.backend.store; store != nil {
			t.State.redis = store.Tenant(t.Name)
			bytes += t.State.redis.Bytes()
		}
		if c.cfg.Limits != nil {
			limits := c.cfg.Limits(name)
			t.Limit, t.State.maxLoads = limits.LocalBytes, limits.Loads
		}
		return bytes, nil
	})
}

// The spaces of versions and tags. No table has these names, since names do
// not begin with a space.
const (
	versionSpace = " version"
	tagSpace     = " tag"
)

var anyTag = []local.Dep{local.DepOf(tagSpace, version.AnyTag)}

// apply makes a change true in this node's memory.
func (c *Cache) apply(change version.Change) {
	t := c.memory.Known(change.Tenant)
	if t == nil {
		return
	}
	if t.State.redis != nil {
		t.State.redis.Doubt(change)
	}
	if change.All {
		c.memory.Void(t)
		return
	}
	deps := make([]local.Dep, 0, change.Len()+1)
	for _, name := range change.Versions {
		deps = append(deps, local.DepOf(versionSpace, name))
	}
	for _, key := range change.Keys {
		dep := local.DepOf(key.Table, key.Text)
		deps = append(deps, dep)
		c.admit(t, key.Table, dep)
	}
	for _, tag := range change.Tags {
		deps = append(deps, local.DepOf(tagSpace, tag))
	}
	if len(change.Tags) > 0 {
		deps = append(deps, anyTag...)
	}
	c.memory.Invalidate(t, deps)
}

// loadContext returns what fills a load's fresh context. Nothing else of the
// caller's is passed on: it may hold an open transaction, or another tenant's
// connection.
func (c *Cache) loadContext(caller context.Context, t *tenant) func(context.Context) context.Context {
	return func(load context.Context) context.Context {
		if span := trace.SpanFromContext(caller); span.SpanContext().IsValid() {
			load = trace.ContextWithSpan(load, span)
		}
		if c.cfg.LoadContext != nil {
			load = c.cfg.LoadContext(caller, load)
		}
		return WithTenant(load, Tenant(t.Name))
	}
}

// background is the caller's context for a load that has no caller.
func background(t *tenant) context.Context { return WithTenant(context.Background(), Tenant(t.Name)) }

// chore runs a query of the user's that fills no entry, under the same limits
// as a load. After an error fn may still be running.
func (c *Cache) chore(t *tenant, fn func(context.Context) error) error {
	ctx := background(t)
	calls := c.chores.Start(ctx, &loader.Request[struct{}, struct{}]{
		Keys:  []loader.Key[struct{}]{{Tenant: t.Name, Era: c.choreCount.Add(1)}},
		Limit: t.State.maxLoads, Context: c.loadContext(ctx, t),
		Run: func(ctx context.Context, calls []*loader.Call[struct{}, struct{}]) { calls[0].Fail(fn(ctx)) },
	})
	defer c.chores.Leave(calls)
	_, err := calls[0].Wait(ctx)
	return err
}
