// Package remote is the Redis tier: the key layout, reads, claims and the part
// of an invalidation that changes keys, all batched, under a time limit and
// behind a breaker. It is right on its own: what a node believes about a
// version is checked in the same atomic step that uses it.
//
// It is not a supported API: use package cache.
package remote

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v4"
	"github.com/sony/gobreaker/v2"

	"github.com/tenantcache/tenantcache/internal/batch"
	"github.com/tenantcache/tenantcache/internal/server"
	"github.com/tenantcache/tenantcache/internal/wait"
)

var (
	errShortReply = errors.New("unexpected reply from Redis")
	errUnsettled  = errors.New("the tenant's versions kept changing")
)

const choreTimeout = 5 * time.Second

// Config describes a Store.
type Config struct {
	Client *server.Client
	Keys   Keyspace
	// Timeout limits each round trip of a read, RevokeTimeout of an invalidation.
	Timeout, RevokeTimeout time.Duration
	// Lease is how long a claim outlives its holder. A cluster's primaries are
	// looked at four times in each.
	Lease time.Duration
	// Known, if set, gives the Tenant that the node reads with, or nil. Its
	// hints save an invalidation of keys a round trip.
	Known func(tenant string) *Tenant
}

// Store is one Redis backend.
type Store struct {
	cfg    Config
	first  *lane // the only lane, unless on a cluster
	lanes  *xsync.Map[string, *lane]
	chores *batch.Queue[func(context.Context) error] // scans, one step a round

	keep   atomic.Int64  // life of a version key, in milliseconds
	era    atomic.Uint64 // hints of an earlier one are void
	mapped atomic.Bool   // the cluster client knows its slots
	hidden atomic.Bool   // a primary of the cluster hides its identity

	surveyed chan struct{} // closed after the first look at the primaries

	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup
}

// New returns a Store. It does not wait for Redis.
func New(cfg Config) *Store {
	s := &Store{cfg: cfg, surveyed: make(chan struct{}), lanes: xsync.NewMap[string, *lane]()}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.first = s.newLane()
	s.chores = batch.New(batch.Config[func(context.Context) error]{
		Send:    func(ctx context.Context, steps []func(context.Context) error) error { return steps[0](ctx) },
		Timeout: choreTimeout, Parallel: 4,
	})
	s.KeepFor(time.Hour)
	return s
}

// KeepFor makes version keys outlive entries that are kept for d. One that
// expired early would cost only misses.
func (s *Store) KeepFor(d time.Duration) {
	want := d.Milliseconds() + (2 * hintLife).Milliseconds()
	for have := s.keep.Load(); have < want && !s.keep.CompareAndSwap(have, want); {
		have = s.keep.Load()
	}
}

// Check tries the commands that reads and invalidations use, on keys that no
// tenant can have, so that a missing ACL right shows at start-up.
func (s *Store) Check(ctx context.Context) error {
	if s.cfg.Client.Sharded() {
		wait.For(ctx, s.surveyed, s.cfg.Timeout) // which always finds them new
	}
	root := Root(string(s.cfg.Keys) + "tenant:{@check}:")
	j := &job{script: checkScript, root: root, keys: []string{string(root) + "string", root.Tags()}}
	return j.do(ctx, s.lane(root).revokes, 1)
}

// Forget voids every hint, so that each tenant's next read checks which
// server its entries were written on.
func (s *Store) Forget() { s.era.Add(1) }

// OpenBreakers returns how many primaries reads are now kept away from.
func (s *Store) OpenBreakers() (n int) {
	s.eachLane(func(l *lane) {
		if l.breaker.State() == gobreaker.StateOpen {
			n++
		}
	})
	return n
}

func (s *Store) eachLane(fn func(*lane)) {
	fn(s.first)
	for _, l := range s.lanes.All() {
		fn(l)
	}
}

// Close stops the Store's goroutines and leaves the client open.
func (s *Store) Close() {
	s.cancel()
	var closing sync.WaitGroup
	s.eachLane(func(l *lane) {
		closing.Go(l.reads.Close)
		closing.Go(l.revokes.Close)
	})
	closing.Go(s.chores.Close)
	wait.Group(&s.wg, s.cfg.Timeout)
	closing.Wait()
}
