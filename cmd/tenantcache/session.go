package main

import (
	"context"
	"log/slog"
	"slices"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/ratelog"
	"github.com/tenantcache/tenantcache/internal/server"
	"github.com/tenantcache/tenantcache/invalidation"
	"github.com/tenantcache/tenantcache/remote"
	"github.com/tenantcache/tenantcache/version"
)

// Whatever the library would log also reaches the command as an error.
var noLog = slog.New(slog.DiscardHandler)

// A session is the command's link to one Redis. It reads no table, so it never
// asks for a lease, and no invalidation waits for it.
type session struct {
	*app
	*endpoint
	client  *server.Client
	store   *remote.Store
	closers []func() error
}

func (a *app) connect(ctx context.Context, e *endpoint) (*session, error) {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	rdb, err := e.dial(ctx)
	if err != nil {
		return nil, err
	}
	s := &session{app: a, endpoint: e, closers: []func() error{rdb.Close}}
	if s.client, err = server.New(rdb, a.replicas); err != nil {
		s.close()
		return nil, err
	}
	s.store = remote.New(remote.Config{Client: s.client, Keys: e.keys, Lease: a.lease, Timeout: a.timeout, RevokeTimeout: 3 * a.timeout})
	s.closers = append(s.closers, func() error { s.store.Close(); return nil })
	return s, nil
}

// bounded limits a step of a few round trips.
func (o *options) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, 3*o.timeout)
}

func (s *session) close() {
	for _, closer := range slices.Backward(s.closers) {
		_ = closer() // fails only for an invalidation whose failure is being reported
	}
}

// cache returns a node that may bump versions.
func (s *session) cache(ctx context.Context, versions ...cache.Version) (*cache.Cache, error) {
	c, err := cache.New(ctx, cache.Config{
		Redis: s.client.Redis(), Prefix: s.prefix, Versions: versions, LocalBytes: 1 << 20,
		Lease: s.lease, RedisTimeout: s.timeout, WaitForReplicas: s.replicas, Logger: noLog,
	})
	if err == nil {
		s.closers = append(s.closers, c.Close)
	}
	return c, err
}

// bus is for what a Cache does not offer: the leases, the announcements, and
// keys of tables whose types are unknown. apply and reset may be nil.
func (s *session) bus(ctx context.Context, apply func(version.Change), reset func()) (*invalidation.Bus, error) {
	if apply == nil {
		apply, reset = func(version.Change) {}, func() {}
	}
	b := invalidation.New(invalidation.Config{
		Client: s.client, Control: s.keys.Control(), Lease: s.lease, Timeout: 3 * s.timeout, Log: ratelog.New(noLog),
		Store: s.store, Apply: apply, Reset: reset,
	}, new(invalidation.Lease))
	s.closers = append(s.closers, b.Close)
	if err := b.Check(ctx); err != nil {
		return nil, s.unusable(err)
	}
	return b, nil
}

// census scans a tenant's keys, and warns if there are none. visit may be nil.
func (s *session) census(ctx context.Context, t cache.Tenant, visit func(remote.EntryKey)) (remote.Census, error) {
	if visit == nil {
		visit = func(remote.EntryKey) {}
	}
	c, err := s.store.Census(ctx, string(t), visit)
	if err != nil {
		return c, s.unusable(err)
	}
	if c.Keys == 0 {
		s.warn("tenant %s has no keys under prefix %q at %s; check the name, --prefix and the database number", text(t), s.prefix, s.name)
	}
	return c, nil
}
