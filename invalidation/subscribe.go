package invalidation

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/internal/wait"
)

var errSilent = errors.New("the subscription went silent")

// subscription is the state of the node's pub/sub connection. It only makes
// invalidations quick; no promise rests on it.
type subscription struct {
	tried chan struct{} // closed when the first attempt has succeeded or failed

	mu        sync.Mutex
	stop      context.CancelCauseFunc // ends the current attempt
	confirmed bool
	failure   error
	awaited   mono.Time // since when a beat is overdue; zero if none is
}

// listen keeps a subscription open. go-redis's own loop would reconnect
// silently, and takes a pong for health.
func (b *Bus) listen() {
	tried := sync.OnceFunc(func() { close(b.sub.tried) })
	for pause := time.Duration(0); b.ctx.Err() == nil; {
		ctx, stop := context.WithCancelCause(b.ctx)
		b.sub.begin(stop)
		err := b.receive(ctx, tried)
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		stop(nil)
		if b.sub.end(err) {
			pause = 0
		}
		tried()
		if !errors.Is(err, context.Canceled) {
			b.cfg.Log.Warn("subscription lost; invalidations are slower until it is back", "error", err)
		}
		pause = min(max(2*pause, b.cfg.Lease/200), b.cfg.Lease/4)
		wait.For(b.ctx, nil, pause)
	}
}

// receive runs one subscription until it fails or ctx ends.
func (b *Bus) receive(ctx context.Context, subscribed func()) error {
	pubsub := b.cfg.Client.Redis().Subscribe(ctx)
	failed := make(chan error, 1)
	// Apart from this goroutine, because go-redis heeds no context while it
	// waits on a socket, and holds the lock that Close needs while it connects.
	b.wg.Go(func() { failed <- b.messages(ctx, pubsub, subscribed) })
	defer b.wg.Go(func() { _ = pubsub.Close() })
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *Bus) messages(ctx context.Context, pubsub *redis.PubSub, subscribed func()) error {
	if err := pubsub.Subscribe(ctx, b.channel, b.inbox(b.node)); err != nil {
		return err
	}
	for {
		got, err := pubsub.Receive(ctx)
		if err != nil || ctx.Err() != nil {
			return err
		}
		switch m := got.(type) {
		case *redis.Subscription:
			if m.Count == 2 {
				b.sub.heard()
				subscribed()
				select {
				case <-b.started:
					wait.Signal(b.kick) // for what was announced meanwhile
				default:
				}
			}
		case *redis.Message:
			b.sub.heard()
			b.message(m)
		}
	}
}

func (b *Bus) message(m *redis.Message) {
	if m.Channel != b.channel {
		if node, mark, ok := parseAck(m.Payload); ok {
			b.tickets.ack(node, mark)
		}
	} else if a, err := ParseAnnouncement(m.Payload); err != nil || !b.hear(a) {
		wait.Signal(b.kick) // the log will tell what was missed
	}
}

func (s *subscription) begin(stop context.CancelCauseFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop, s.awaited = stop, 0
}

// end reports whether the attempt had got as far as subscribing.
func (s *subscription) end(err error) (worked bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	worked, s.confirmed, s.failure = s.confirmed, false, err
	return worked
}

func (s *subscription) heard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.confirmed, s.failure, s.awaited = true, nil, 0
}

// expectBeat is called after each renewal, which publishes one. A subscription
// that hears nothing through two renewals and limit is replaced.
func (s *subscription) expectBeat(limit time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := mono.Now(); s.awaited == 0 {
		s.awaited = now
	} else if now-s.awaited > limit && s.stop != nil {
		s.stop(errSilent)
	}
}

// drop ends the current subscription; listen opens another.
func (s *subscription) drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stop != nil {
		s.stop(nil)
	}
}

func (s *subscription) state() (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.confirmed, s.failure
}
