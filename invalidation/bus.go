// Package invalidation tells every node of a change, and waits until none can
// serve what it covers: announcements, their log, leases, acknowledgements and
// intents. It knows nothing of values.
//
// A node never depends on a message arriving. It serves from memory only under
// a lease, and gets the next lease only together with what it missed. So an
// invalidation is done when each node has acknowledged it or its lease has run out.
//
// It is not a supported API: use package cache.
package invalidation

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenantcache/tenantcache/internal/batch"
	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/internal/ratelog"
	"github.com/tenantcache/tenantcache/internal/server"
	"github.com/tenantcache/tenantcache/internal/wait"
	"github.com/tenantcache/tenantcache/version"
)

// Config describes a Bus.
type Config struct {
	Client *server.Client
	// Control is the start of the bus's keys and channels, with a hash tag.
	Control string
	Lease   time.Duration
	// Timeout limits the Redis steps of one invalidation, and a renewal.
	Timeout time.Duration
	Log     *ratelog.Logger

	Store Store
	// Apply makes a change true in this node's memory. It must be quick.
	Apply func(version.Change)
	// Reset drops all that this node holds, when it cannot tell what it missed.
	Reset func()
}

// Store makes changes true in Redis, before they are announced.
type Store interface {
	Revoke(context.Context, version.Change) error
	// Attempt returns a first try at several, for the bus to send. After that,
	// rest gives nil for a change that it made true, and else a function that will.
	Attempt([]version.Change) (call *server.Call, rest func(i int) func(context.Context) error)
}

// Bus is one node's part in the invalidations of one Redis backend.
type Bus struct {
	cfg     Config
	lease   *Lease
	node    string
	name    string   // for operators
	keys    []string // record, log, intents
	channel string   // announcements; a node's own is channel:node

	announcements *batch.Queue[*announcing]
	acks          *batch.Queue[string]
	visits        *batch.Queue[*server.Call]
	intending     *batch.Queue[*Intent]

	sub     subscription
	tickets tickets
	backlog backlog
	intents intents

	kick    chan struct{} // asks for a renewal now
	serving atomic.Bool   // a lease is wanted
	served  chan struct{} // closed once one has been asked for
	started chan struct{} // closed after the first renewal
	longest atomic.Int64  // the longest lease known, in microseconds

	mu      sync.Mutex // orders announcements
	applied Mark
	closed  bool
	failure error // of the last renewal
	hidden  bool  // the server hides its identity

	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup
}

// New starts a Bus, which keeps lease up to date once Serve has been called.
func New(cfg Config, lease *Lease) *Bus {
	host, _ := os.Hostname() // only a label
	b := &Bus{
		cfg: cfg, lease: lease,
		node: rand.Text()[:13], name: host + "/" + strconv.Itoa(os.Getpid()),
		keys: []string{cfg.Control, cfg.Control + ":log", cfg.Control + ":intents"},
		// Pub/sub ignores database numbers.
		channel: cfg.Control + ":" + strconv.Itoa(cfg.Client.DB),
		kick:    make(chan struct{}, 1), served: make(chan struct{}), started: make(chan struct{}),
	}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.longest.Store(cfg.Lease.Microseconds())
	b.sub.tried = make(chan struct{})
	b.tickets.acked = make(map[string]Mark)
	b.backlog.tenants, b.backlog.wake = make(map[string]*owed), make(chan struct{}, 1)
	b.intents.open = make(map[string]struct{})

	b.announcements = batch.New(batch.Config[*announcing]{Send: b.announce, Timeout: cfg.Timeout, Parallel: 1})
	b.intending = batch.New(batch.Config[*Intent]{Send: b.record, Timeout: cfg.Timeout, Parallel: 1})
	b.acks = batch.New(batch.Config[string]{Send: b.acknowledge, Timeout: b.patience(), Parallel: 1})
	b.visits = batch.New(batch.Config[*server.Call]{
		Send: func(ctx context.Context, calls []*server.Call) error {
			cfg.Client.RunDurably(ctx, calls...)
			return nil
		},
		Timeout: b.patience(), Parallel: 2,
	})
	b.wg.Go(b.listen)
	b.wg.Go(b.renewals)
	b.wg.Go(b.retries)
	return b
}

// patience limits background round trips: a renewal that takes longer is of
// little use, and must make way for the next.
func (b *Bus) patience() time.Duration { return max(b.cfg.Lease/4, b.cfg.Timeout/2) }

// Check waits a short while for the first contact with Redis, and returns the
// errors that it met.
func (b *Bus) Check(ctx context.Context) error {
	wait.For(ctx, b.started, 3*b.patience())
	h := b.Health()
	if err := errors.Join(h.RenewalError, h.SubscriptionError); err != nil {
		return err
	}
	_, err := b.call(ctx, &server.Call{Script: checkScript, WithSource: true, Keys: []string{b.cfg.Control + ":check"}})
	return err
}

// Serve makes the node ask for leases from now on. Until the first answer it
// waits, for at most d. A process that never calls it delays no invalidation.
func (b *Bus) Serve(ctx context.Context, d time.Duration) {
	select {
	case <-b.served:
	default:
		if !b.serving.Swap(true) {
			wait.Signal(b.kick)
		}
		wait.For(ctx, b.served, d)
	}
}

// Health is the state of a Bus.
type Health struct {
	Node                            string
	Serving, Leased, Subscribed     bool
	HiddenIdentity                  bool
	Pending                         int // tenants with a failed invalidation
	RenewalError, SubscriptionError error
}

// Health reports the bus's state without using the network.
func (b *Bus) Health() Health {
	h := Health{Node: b.node, Serving: b.serving.Load(), Leased: b.lease.Held(mono.Now()), Pending: int(b.backlog.size.Load())}
	h.Subscribed, h.SubscriptionError = b.sub.state()
	b.mu.Lock()
	defer b.mu.Unlock()
	h.RenewalError, h.HiddenIdentity = b.failure, b.hidden
	return h
}

// Close stops serving for good, gives the lease back, and makes a last try at
// failed invalidations. It reports those that still failed.
func (b *Bus) Close() error {
	b.mu.Lock()
	b.closed = true
	b.lease.Set(0)
	b.mu.Unlock()

	err := b.retry(context.Background())
	if err != nil {
		err = fmt.Errorf("invalidations of %d tenants never got through: %w", b.backlog.size.Load(), err)
	}

	b.cancel()
	wait.Group(&b.wg, 2*b.patience())
	var closing sync.WaitGroup
	for _, closeQueue := range []func(){b.announcements.Close, b.intending.Close, b.acks.Close, b.visits.Close} {
		closing.Go(closeQueue)
	}
	closing.Wait()
	return err
}
