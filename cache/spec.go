package cache

import (
	"cmp"
	"context"
	"time"

	"github.com/tenantcache/tenantcache/version"
)

// Version names a per-tenant version. Bumping it invalidates that tenant's
// entries in every table that uses it, and no others.
type Version string

// PermissionVersion is the version of a table that names none.
const PermissionVersion Version = "PermissionVersion"

// Spec describes a table. Name and a loader must be set.
//
// K is a string, an integer, a byte array such as a UUID, or a struct of those.
// V is any type that comes back from Redis as it went in; Define names the
// field that would not.
type Spec[K comparable, V any] struct {
	// Name is part of each Redis key, and the same on all nodes.
	Name string
	// Version defaults to PermissionVersion. An invalidation does not cascade,
	// so a table derived from another should share its Version or its tags.
	Version Version

	// Load reads one value from the source of truth, or returns ErrNotFound. It
	// must read committed, current data. Its context is not the caller's: it has
	// the tenant, the trace span and Config.LoadTimeout. Pass that context to
	// any cache read that Load makes.
	Load func(ctx context.Context, t Tenant, key K) (V, error)
	// LoadMany reads several values in one call, leaving absent keys out. With
	// it, Load is optional.
	LoadMany func(ctx context.Context, t Tenant, keys []K) (map[K]V, error)
	// LoadPerCall allows a table with no loader, read by GetOrCreateFunc.
	LoadPerCall bool

	// Shared gives callers the cached value itself, not a private copy. They
	// promise not to change it. For a type with nothing mutable it changes nothing.
	Shared bool

	// TTL is the longest that a value is served after its load, from either
	// tier. The default is 30 minutes.
	TTL time.Duration
	// MinTTL makes each entry live a random time from MinTTL to TTL, so that
	// entries loaded together do not expire together. The default is a tenth
	// less than TTL.
	MinTTL time.Duration
	// LocalTTL, if set, is the longest that a node keeps a copy in memory before
	// it asks Redis again.
	LocalTTL time.Duration
	// NotFoundTTL is how long ErrNotFound is cached, at most TTL. The default is
	// 30 s; a negative duration means not at all.
	NotFoundTTL time.Duration
	// TTLFor, if set, gives how long this value stays true, such as the time
	// until a grant ends. Zero or less means not to cache it. TTL still caps it,
	// and the value is never served past it, not even stale.
	TTLFor func(key K, value V) time.Duration

	// Tags, if set, gives the tags that InvalidateTags can drop a value by. An
	// absent row has no value, so any tag invalidation of its tenant drops it.
	Tags func(key K, value V) []string

	// RefreshAhead, if set, reloads an entry in the background when it is read
	// within this time of expiring, and in the second half of its life. One node
	// does so for all.
	RefreshAhead time.Duration
	// StaleOnError, if set, is how long past its expiry a value may be served
	// when the loader fails. A value that was invalidated never is. Table.Read
	// tells the caller.
	StaleOnError time.Duration
	// SoftTimeout, with StaleOnError, serves the stale value once the loader has
	// taken this long. The load goes on.
	SoftTimeout time.Duration
	// ServeWhileRedisIsAway keeps serving from memory on a node that has lost
	// its lease, and so may have missed invalidations. It gives up "revoked means
	// revoked" for this table: use it for dictionaries, never for access.
	ServeWhileRedisIsAway bool

	// ListKeys, if set, lists every key that a tenant has. Each node builds a
	// Bloom filter from it, and answers other keys with ErrNotFound at once.
	// Invalidate a new row's key, as for any write, and every node finds it.
	ListKeys func(ctx context.Context, t Tenant) ([]K, error)
}

func (s *Spec[K, V]) complete() error {
	s.Version = cmp.Or(s.Version, PermissionVersion)
	s.TTL = cmp.Or(s.TTL, 30*time.Minute)
	if err := cmp.Or(
		checkDuration("TTL", s.TTL), checkDuration("MinTTL", s.MinTTL), checkDuration("LocalTTL", s.LocalTTL),
		checkDuration("NotFoundTTL", max(0, s.NotFoundTTL)), checkDuration("RefreshAhead", s.RefreshAhead),
		checkDuration("StaleOnError", s.StaleOnError), checkDuration("SoftTimeout", s.SoftTimeout),
	); err != nil {
		return err
	}
	s.MinTTL = cmp.Or(s.MinTTL, s.TTL-s.TTL/10)
	s.LocalTTL = cmp.Or(s.LocalTTL, s.TTL)
	s.NotFoundTTL = min(cmp.Or(s.NotFoundTTL, 30*time.Second), s.TTL)

	if err := version.CheckName(s.Name); err != nil {
		return badConfig("Name: %w", err)
	}
	if err := version.CheckName(string(s.Version)); err != nil {
		return badConfig("Version: %w", err)
	}
	switch {
	case !s.hasLoader() && !s.LoadPerCall:
		return badConfig("Load and LoadMany are nil; set one, or LoadPerCall")
	case !s.hasLoader() && s.RefreshAhead > 0:
		return badConfig("RefreshAhead needs Load or LoadMany")
	case s.MinTTL > s.TTL:
		return badConfig("MinTTL %v is longer than TTL %v", s.MinTTL, s.TTL)
	case s.SoftTimeout > 0 && s.StaleOnError == 0:
		return badConfig("SoftTimeout needs StaleOnError")
	}
	return nil
}

func (s *Spec[K, V]) hasLoader() bool { return s.Load != nil || s.LoadMany != nil }
