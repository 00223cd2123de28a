package cache

import (
	"errors"
	"fmt"

	"github.com/tenantcache/tenantcache/internal/batch"
	"github.com/tenantcache/tenantcache/internal/codec"
	"github.com/tenantcache/tenantcache/loader"
)

// Limits. A call past one gives ErrTooLarge, unless its comment says otherwise.
const (
	// MaxTenantBytes limits a tenant id.
	MaxTenantBytes = 1024
	// MaxKeyBytes limits the text in a key.
	MaxKeyBytes = codec.MaxKeyBytes
	// MaxBatch limits the keys or tags of one call.
	MaxBatch = 100_000
	// MaxTagBytes limits a tag. An entry with a longer one is not cached.
	MaxTagBytes = 1024
	// MaxTags limits an entry's tags. One with more is returned, but not cached.
	MaxTags = 4096
	// MaxValueBytes limits an encoded value. A larger one is returned, but not cached.
	MaxValueBytes = 8 << 20
)

var (
	// ErrNotFound is what a loader returns, and a read passes on, for an absent
	// row. It is the only error that is cached.
	ErrNotFound = errors.New("tenantcache: not found")
	// ErrNoTenant means that a call named no tenant. There is no default one.
	ErrNoTenant = errors.New("tenantcache: no tenant")
	// ErrEmptyKey means that a key is the empty string.
	ErrEmptyKey = codec.ErrEmptyKey
	// ErrEmptyTag means that a tag to invalidate is the empty string.
	ErrEmptyTag = errors.New("tenantcache: empty tag")
	// ErrTooLarge means that a tenant id, key, tag or batch is past its limit.
	ErrTooLarge = errors.New("tenantcache: too large")
	// ErrTooDeep means that a loaded value contains itself, or nests too deeply.
	ErrTooDeep = codec.ErrTooDeep
	// ErrUnknownVersion means that no table and no Config.Versions declares a version.
	ErrUnknownVersion = errors.New("tenantcache: unknown version")
	// ErrConfig means that a Config, a Spec or a Redis client cannot be used.
	ErrConfig = errors.New("tenantcache: bad configuration")
	// ErrClosed means that the Cache has been closed.
	ErrClosed = batch.ErrClosed
	// ErrLoaderPanic means that a loader panicked. The error holds the stack.
	ErrLoaderPanic = loader.ErrPanic
	// ErrCycle means that a loader needs its own result, or that loaders nest
	// more than 256 deep.
	ErrCycle = loader.ErrCycle

	// ErrNotConfirmed means that an invalidation is not through yet. Other nodes
	// may still serve what it covers; this one does not, and keeps trying. From
	// Update it means that the function succeeded.
	ErrNotConfirmed = errors.New("tenantcache: invalidation not confirmed")
	// ErrUpdateNotRun means that Update never called its function.
	ErrUpdateNotRun = errors.New("tenantcache: update not run")
	// ErrUpdateFailed means that Update's function returned the error it wraps.
	ErrUpdateFailed = errors.New("tenantcache: update failed")
)

func within(what string, n, limit int, unit string) error {
	if n > limit {
		return fmt.Errorf("%w: %s of %d %s, the limit is %d", ErrTooLarge, what, n, unit, limit)
	}
	return nil
}

func badConfig(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrConfig, fmt.Errorf(format, args...))
}
