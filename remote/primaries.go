package remote

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/internal/server"
	"github.com/tenantcache/tenantcache/internal/wait"
)

// Surveys that are stuck on a silent shard count too, so this bounds goroutines.
const maxSurveys = 64

// WatchPrimaries calls replaced whenever a cluster has a primary not seen
// before. With one primary there is no need: the lease's epoch changes with it.
func (s *Store) WatchPrimaries(replaced func()) {
	if !s.cfg.Client.Sharded() {
		return
	}
	w := &watch{store: s, replaced: replaced, known: map[string]string{}, busy: map[string]bool{}}
	surveyed := sync.OnceFunc(func() { close(s.surveyed) })
	running := make(chan struct{}, maxSurveys)
	s.wg.Go(func() {
		for ; s.ctx.Err() == nil; wait.For(s.ctx, nil, s.cfg.Lease/4) {
			select {
			case running <- struct{}{}:
				// Apart from the loop: one silent shard must not hide another's failover.
				s.wg.Go(func() {
					_ = s.cfg.Client.EachPrimary(s.ctx, w.look) // tried again shortly
					<-running
					surveyed()
				})
			default:
			}
		}
	})
}

// HidesIdentity reports whether a primary of the cluster hides its identity.
func (s *Store) HidesIdentity() bool { return s.hidden.Load() }

type watch struct {
	store    *Store
	replaced func()
	mu       sync.Mutex
	known    map[string]string // identity by address
	busy     map[string]bool
}

func (w *watch) look(ctx context.Context, primary redis.UniversalClient) error {
	w.store.mapped.Store(true)
	addr := address(primary)
	w.mu.Lock()
	busy := w.busy[addr]
	w.busy[addr] = true
	w.mu.Unlock()
	if busy {
		return nil
	}

	reply, err := identityScript.RunOn(ctx, primary)

	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.busy, addr)
	if err != nil {
		return err
	}
	id := server.Text(reply, 0)
	if id == "" {
		w.store.hidden.Store(true)
	}
	if old, ok := w.known[addr]; !ok || old != id {
		w.known[addr] = id
		w.replaced()
	}
	return nil
}

func address(primary redis.UniversalClient) string {
	if shard, ok := primary.(*redis.Client); ok {
		return shard.Options().Addr
	}
	return ""
}
