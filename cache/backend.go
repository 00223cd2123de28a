package cache

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/internal/server"
	"github.com/tenantcache/tenantcache/invalidation"
	"github.com/tenantcache/tenantcache/remote"
)

// More than this means that Route makes a new client for each call.
const maxBackends = 1024

// A backend is one Redis, with this node's lease on it. Under SingleProcess
// there is one with no store and no bus, whose lease never ends.
type backend struct {
	lease invalidation.Lease
	name  string
	store *remote.Store
	bus   *invalidation.Bus
}

// connect opens the configured backends, and looks for faults of set-up.
func (c *Cache) connect(ctx context.Context) (err error) {
	if c.cfg.SingleProcess {
		c.home = &backend{}
		c.home.lease.Set(math.MaxInt64)
		return nil
	}
	if c.home, err = c.backend(c.cfg.Redis); err != nil {
		return err
	}
	for _, rdb := range c.cfg.Backends {
		if _, err := c.backend(rdb); err != nil {
			return err
		}
	}
	return each(c.allBackends(), func(b *backend) error { return b.check(ctx) })
}

func (b *backend) check(ctx context.Context) error {
	err := b.bus.Check(ctx)
	if err == nil {
		err = b.store.Check(ctx)
	}
	if errors.Is(err, ErrNoTenant) {
		return badConfig("the client of %s is scoped by tenantredis; give the cache a client of its own", b.name)
	}
	if cause := server.Refusal(err); cause != nil {
		return badConfig("%s: %w", b.name, cause)
	}
	return ctx.Err()
}

// backend returns the backend of rdb, opening it if need be. nil is the default one.
func (c *Cache) backend(rdb redis.UniversalClient) (*backend, error) {
	if rdb == nil {
		return c.home, nil
	}
	if !reflect.ValueOf(rdb).Comparable() {
		return nil, badConfig("a client of type %T cannot be told from another; pass a pointer to it", rdb)
	}
	if b, ok := c.backends.Load(rdb); ok {
		return b, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if b, ok := c.backends.Load(rdb); ok {
		return b, nil
	}
	if c.closed.Load() {
		return nil, ErrClosed
	}
	if c.backends.Size() >= maxBackends {
		return nil, badConfig("more than %d backends; Route must give the same client each time", maxBackends)
	}
	client, err := server.New(rdb, c.cfg.WaitForReplicas)
	if err != nil {
		return nil, badConfig("%w", err)
	}
	b := c.open(client)
	c.backends.Store(rdb, b)
	return b, nil
}

func (c *Cache) open(client *server.Client) *backend {
	b := &backend{name: client.Name}
	reset := func() {
		// Hints first: a read that sees the new counters must not use an old hint.
		b.store.Forget()
		for _, t := range c.memory.Tenants() {
			if t.State.backend == b {
				c.memory.Void(t)
			}
		}
	}
	b.store = remote.New(remote.Config{
		Client: client, Keys: c.keys, Lease: c.cfg.Lease,
		Timeout: c.cfg.RedisTimeout, RevokeTimeout: c.cfg.invalidationTimeout(),
		Known: func(tenant string) *remote.Tenant {
			if t := c.memory.Known(tenant); t != nil {
				return t.State.redis
			}
			return nil
		},
	})
	b.store.KeepFor(c.longest)
	b.store.WatchPrimaries(reset)
	b.bus = invalidation.New(invalidation.Config{
		Client: client, Control: c.keys.Control(), Lease: c.cfg.Lease, Timeout: c.cfg.invalidationTimeout(), Log: c.log,
		Store: b.store, Apply: c.apply, Reset: reset,
	}, &b.lease)
	return b
}

func (b *backend) close() error {
	defer b.store.Close()
	if err := b.bus.Close(); err != nil {
		return fmt.Errorf("%w: %s: %w", ErrNotConfirmed, b.name, err)
	}
	return nil
}

// allBackends returns the backends that have a Redis.
func (c *Cache) allBackends() (all []*backend) {
	for _, b := range c.backends.All() {
		all = append(all, b)
	}
	return all
}

// each calls fn for all backends at once, so that none waits for another.
func each(backends []*backend, fn func(*backend) error) error {
	if len(backends) == 1 {
		return fn(backends[0])
	}
	errs := make([]error, len(backends))
	var wg sync.WaitGroup
	for i, b := range backends {
		wg.Go(func() { errs[i] = fn(b) })
	}
	wg.Wait()
	return errors.Join(errs...)
}
