package cache

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"
)

// Config describes a Cache. Only Redis, or SingleProcess, must be set.
type Config struct {
	// Redis is a client of one server, of Sentinel or of a Cluster. It stays the
	// caller's, and must outlive the Cache.
	Redis redis.UniversalClient
	// SingleProcess runs without Redis. It is right only where one process does
	// all the reading and all the writing.
	SingleProcess bool
	// Prefix goes before every key and channel, as it is: "billing:". Give each
	// application that shares a database its own. It may hold no brace.
	Prefix string
	// Versions declares versions that this process bumps but has no table for.
	Versions []Version

	// LocalBytes is the heap that this node's tier may hold, entries and
	// bookkeeping together. The default is 256 MiB, the least 1 MiB.
	LocalBytes int64
	// Lease is the longest that an invalidation waits for a node that is dead
	// or cut off, and how long a node can serve from memory without Redis. The
	// default is 2 s, the least 50 ms. Use the same on all nodes.
	Lease time.Duration
	// RedisTimeout is how long a read waits for a round trip before it turns to
	// the loader. An invalidation's round trips get three times as long in all.
	// The default is 300 ms. It holds whatever the client's own options are.
	RedisTimeout time.Duration
	// WaitForReplicas makes invalidations and lease renewals fail unless that
	// many replicas have them, and keeps a node without a lease away from
	// Redis's entries. A failover to such a replica then loses no invalidation.
	WaitForReplicas int

	// LoadTimeout limits a load, with its wait for a turn. The default is 30 s.
	LoadTimeout time.Duration
	// UpdateTimeout limits the function given to Update. The default is 30 s.
	UpdateTimeout time.Duration
	// MaxLoads is how many loaders run at once, not counting SpareLoads. One
	// tenant alone may use them all. The default is 64.
	MaxLoads int
	// SpareLoads is how many more may run for tenants that have few running,
	// so that none waits behind another's slow loads. The default is a quarter
	// of MaxLoads, rounded up; a negative number means none.
	SpareLoads int
	// Limits, if set, gives hard limits for a tenant on this node. It is called
	// when the node first meets the tenant, and again if it has forgotten it.
	Limits func(Tenant) Limits
	// LoadContext, if set, copies values from a caller's context to the fresh
	// one that a loader gets, and returns that. Copy no transaction or
	// connection: the result is shared with other callers. For a background
	// load, caller holds only the tenant.
	LoadContext func(caller, load context.Context) context.Context

	// Route, if set, gives the client of a tenant's backend; nil means Redis.
	// It must give the same client each time, and the same backend on every node.
	Route func(Tenant) redis.UniversalClient
	// AlsoInvalidate, if set, gives a second backend for a tenant that is being
	// moved, or nil. The tenant's invalidations go to both.
	AlsoInvalidate func(Tenant) redis.UniversalClient
	// Backends lists clients that Route or AlsoInvalidate may give, for New to
	// connect to and check. Others are connected to when first used.
	Backends []redis.UniversalClient

	// Bypass, if set, sends tenants that the cache does not help to the loader.
	Bypass *Bypass
	// Audit, if set, compares a sample of hits with the loader.
	Audit *Audit
	// Trace, if set, is called around each load and each invalidation.
	// Package cacheotel makes spans with it.
	Trace func(context.Context, Operation) (_ context.Context, end func(error))
	// Logger gets warnings, each at most every 10 s. The default is slog's.
	Logger *slog.Logger
}

// Limits are hard limits for one tenant on one node. Zero means none: the
// tenant may use whatever the others leave.
type Limits struct {
	// LocalBytes limits the tenant's entries in memory.
	LocalBytes int64
	// Loads limits the tenant's loaders that run at once.
	Loads int
}

// Operation is what Config.Trace is told.
type Operation struct {
	// Name is "load" or "invalidate".
	Name   string
	Tenant Tenant
	// Table is empty for an invalidation.
	Table string
	// Count is how many keys are loaded, or how many things are invalidated.
	Count int
}

const (
	minLocalBytes = 1 << 20
	minLease      = 50 * time.Millisecond
)

func (cfg *Config) complete() error {
	cfg.LocalBytes = cmp.Or(cfg.LocalBytes, 256<<20)
	cfg.Lease = cmp.Or(cfg.Lease, 2*time.Second)
	cfg.RedisTimeout = cmp.Or(cfg.RedisTimeout, 300*time.Millisecond)
	cfg.LoadTimeout = cmp.Or(cfg.LoadTimeout, 30*time.Second)
	cfg.UpdateTimeout = cmp.Or(cfg.UpdateTimeout, 30*time.Second)
	cfg.MaxLoads = cmp.Or(cfg.MaxLoads, 64)
	cfg.SpareLoads = max(0, cmp.Or(cfg.SpareLoads, (cfg.MaxLoads+3)/4))

	usesRedis := cfg.Redis != nil || cfg.Route != nil || cfg.AlsoInvalidate != nil || len(cfg.Backends) > 0
	switch {
	case cfg.SingleProcess && usesRedis:
		return badConfig("SingleProcess is set together with a Redis client or a route")
	case !cfg.SingleProcess && cfg.Redis == nil:
		return badConfig("Redis is nil; set SingleProcess to run without it")
	case cfg.LocalBytes < minLocalBytes:
		return badConfig("LocalBytes is %d, the least is %d", cfg.LocalBytes, minLocalBytes)
	case cfg.Lease < minLease:
		return badConfig("Lease is %v, the least is %v", cfg.Lease, minLease)
	case cfg.MaxLoads < 0:
		return badConfig("MaxLoads is negative")
	case cfg.WaitForReplicas < 0:
		return badConfig("WaitForReplicas is negative")
	}
	return cmp.Or(
		checkDuration("RedisTimeout", cfg.RedisTimeout),
		checkDuration("LoadTimeout", cfg.LoadTimeout),
		checkDuration("UpdateTimeout", cfg.UpdateTimeout),
		cfg.Bypass.check(),
		cfg.Audit.check(),
	)
}

// maxDuration keeps sums of durations far from overflowing.
const maxDuration = 10 * 365 * 24 * time.Hour

// checkDuration also catches a bare number, as in TTL: 300.
func checkDuration(name string, d time.Duration) error {
	if d != 0 && (d < time.Millisecond || d > maxDuration) {
		return badConfig("%s is %v; it must be between a millisecond and ten years", name, d)
	}
	return nil
}

// invalidationTimeout limits the round trips of one invalidation.
func (cfg *Config) invalidationTimeout() time.Duration { return 3 * cfg.RedisTimeout }
