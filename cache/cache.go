package cache

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v4"
	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/internal/ratelog"
	"github.com/tenantcache/tenantcache/loader"
	"github.com/tenantcache/tenantcache/local"
	"github.com/tenantcache/tenantcache/remote"
	"github.com/tenantcache/tenantcache/version"
)

// Cache is one node. Its tables share its memory, its loaders and its leases.
type Cache struct {
	cfg    Config
	keys   remote.Keyspace
	log    *ratelog.Logger
	memory *local.Tier[state]
	loads  *loader.Pool
	chores *loader.Group[struct{}, struct{}]

	home     *backend // Config.Redis, or the one that stands in for it
	backends *xsync.Map[redis.UniversalClient, *backend]
	versions *xsync.Map[Version, struct{}]
	tables   *xsync.Map[string, *tally]

	invalidations, unconfirmed atomic.Int64
	choreCount                 atomic.Uint64
	started                    uint64 // in microseconds

	mu      sync.Mutex    // orders new backends, new tables and Close
	longest time.Duration // for which any table keeps an entry
	closed  atomic.Bool
	close   func() error
}

// New returns a Cache. It succeeds while Redis is down, and fails with
// ErrConfig on what will not pass by itself: a wrong password, a missing ACL
// right, or a client that cannot keep the promises. ctx limits only this call.
func New(ctx context.Context, cfg Config) (*Cache, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	c := &Cache{
		cfg: cfg, log: ratelog.New(cfg.Logger), started: uint64(time.Now().UnixMicro()),
		backends: xsync.NewMap[redis.UniversalClient, *backend](),
		versions: xsync.NewMap[Version, struct{}](),
		tables:   xsync.NewMap[string, *tally](),
	}
	var err error
	if c.keys, err = remote.NewKeyspace(cfg.Prefix); err != nil {
		return nil, badConfig("%w", err)
	}
	for _, v := range append([]Version{PermissionVersion}, cfg.Versions...) {
		if err := version.CheckName(string(v)); err != nil {
			return nil, badConfig("Versions: %w", err)
		}
		c.versions.Store(v, struct{}{})
	}
	c.memory = local.New[state](cfg.LocalBytes)
	c.loads = loader.NewPool(loader.Config{Shared: cfg.MaxLoads, Spare: cfg.SpareLoads, Timeout: cfg.LoadTimeout})
	c.chores = loader.NewGroup[struct{}, struct{}](c.loads)
	c.close = sync.OnceValue(c.shutDown)

	if err := c.connect(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Close stops serving, ends running loads, and gives the leases back, so that
// no invalidation waits for this node. It makes a last try at invalidations
// that had failed, and returns ErrNotConfirmed if any still does. It leaves the
// Redis clients open. Later calls on the Cache and its tables give ErrClosed.
func (c *Cache) Close() error { return c.close() }

func (c *Cache) shutDown() error {
	c.mu.Lock()
	c.closed.Store(true)
	c.mu.Unlock()
	if !c.loads.Close(ErrClosed, c.cfg.invalidationTimeout()) {
		c.log.Warn("closed while a loader that ignores its context was running")
	}
	c.memory.Close()
	return each(c.allBackends(), (*backend).close)
}

// check refuses a call that cannot be made.
func (c *Cache) check(t Tenant) error {
	if c.closed.Load() {
		return ErrClosed
	}
	return t.Validate()
}

func (c *Cache) trace(ctx context.Context, op Operation) (context.Context, func(error)) {
	if c.cfg.Trace == nil {
		return ctx, func(error) {}
	}
	return c.cfg.Trace(ctx, op)
}
