package invalidation

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/tenantcache/tenantcache/internal/wait"
	"github.com/tenantcache/tenantcache/version"
)

const (
	// Past this many names, what a tenant is owed becomes "everything".
	maxOwed = 1000
	// How many background invalidations run at once. They share round trips.
	maxAtOnce = 1024
)

// backlog holds failed invalidations, merged by tenant.
type backlog struct {
	size atomic.Int64 // of tenants; spares reads the lock
	wake chan struct{}

	mu      sync.Mutex
	tenants map[string]*owed
}

// owed is replaced, never changed, so a retry can tell if more was added.
type owed struct{ version.Change }

// Pending reports whether an invalidation of tenant has failed here and not
// yet been made good. Redis may then hold entries that it was meant to remove.
func (b *Bus) Pending(tenant string) bool {
	if b.backlog.size.Load() == 0 {
		return false
	}
	b.backlog.mu.Lock()
	defer b.backlog.mu.Unlock()
	return b.backlog.tenants[tenant] != nil
}

func (l *backlog) add(c version.Change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	merged := version.Change{Tenant: c.Tenant}
	if old := l.tenants[c.Tenant]; old != nil {
		merged.Add(old.Change)
	}
	merged.Add(c)
	if merged.All || merged.Len() > maxOwed {
		merged = version.Change{Tenant: c.Tenant, All: true}
	}
	l.tenants[c.Tenant] = &owed{merged}
	l.size.Store(int64(len(l.tenants)))
	wait.Signal(l.wake)
}

func (l *backlog) paid(o *owed) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tenants[o.Tenant] == o {
		delete(l.tenants, o.Tenant)
		l.size.Store(int64(len(l.tenants)))
	}
}

func (b *Bus) retries() {
	for {
		select {
		case <-b.ctx.Done():
			return
		case <-b.backlog.wake:
		}
		if b.retry(b.ctx) != nil {
			wait.For(b.ctx, nil, b.cfg.Lease/8)
			wait.Signal(b.backlog.wake)
		}
	}
}

// retry tries the backlog once.
func (b *Bus) retry(ctx context.Context) error {
	b.backlog.mu.Lock()
	all := slices.Collect(maps.Values(b.backlog.tenants))
	b.backlog.mu.Unlock()

	// After a failure the rest can wait: the map's order gives each its turn.
	for part := range slices.Chunk(all, maxAtOnce) {
		var g errgroup.Group
		for _, o := range part {
			g.Go(func() error {
				err := b.invalidate(ctx, o.Change)
				if err == nil {
					b.backlog.paid(o)
				}
				return err
			})
		}
		if err := g.Wait(); err != nil {
			return err
		}
	}
	return nil
}
