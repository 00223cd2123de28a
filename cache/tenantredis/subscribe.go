package tenantredis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/remote"
)

// Subscription hears one tenant's channels. Like any Redis subscription it
// misses what is published while it reconnects.
type Subscription struct {
	messages chan *redis.Message
	stop     context.CancelFunc
	err      error // of closing; set before messages is closed
}

// Subscribe listens to channels of ctx's tenant, on a scoped client. It
// returns once the server has confirmed; the subscription lasts until ctx
// ends or Close is called.
//
// The client's own Subscribe goes past every hook, and so is not scoped.
func Subscribe(ctx context.Context, rdb redis.UniversalClient, channels ...string) (*Subscription, error) {
	return subscribe(ctx, rdb, rdb.Subscribe, channels, verbatim)
}

// PSubscribe is Subscribe for the tenant's channels that match patterns.
func PSubscribe(ctx context.Context, rdb redis.UniversalClient, patterns ...string) (*Subscription, error) {
	return subscribe(ctx, rdb, rdb.PSubscribe, patterns, remote.Literal)
}

// SSubscribe is Subscribe for shard channels, which SPUBLISH writes to.
func SSubscribe(ctx context.Context, rdb redis.UniversalClient, channels ...string) (*Subscription, error) {
	return subscribe(ctx, rdb, rdb.SSubscribe, channels, verbatim)
}

func verbatim(prefix string) string { return prefix }

func subscribe(
	ctx context.Context,
	rdb redis.UniversalClient,
	open func(context.Context, ...string) *redis.PubSub,
	names []string,
	quote func(prefix string) string,
) (*Subscription, error) {
	if len(names) == 0 {
		return nil, errors.New("tenantredis: no channel to subscribe to")
	}
	s, err := scopeOf(ctx, rdb)
	if s == nil {
		return nil, cmp.Or(err, errors.New("tenantredis: the client is not scoped; call Scope first"))
	}
	prefix, err := s.prefix(ctx)
	if err != nil {
		return nil, fmt.Errorf("tenantredis: subscribing: %w", err)
	}
	quoted := quote(prefix)
	full := make([]string, len(names))
	for i, name := range names {
		full[i] = quoted + name
	}
	pubsub := open(ctx, full...)
	// Only closing it wakes a receive.
	disarm := context.AfterFunc(ctx, func() { _ = pubsub.Close() })
	_, err = pubsub.Receive(ctx)
	disarm()
	if err = cmp.Or(ctx.Err(), err); err != nil {
		_ = pubsub.Close()
		return nil, fmt.Errorf("tenantredis: subscribing: %w", err)
	}

	ctx, stop := context.WithCancel(ctx)
	sub := &Subscription{messages: make(chan *redis.Message), stop: stop}
	go sub.forward(ctx, pubsub, prefix, quoted)
	return sub, nil
}

func (s *Subscription) forward(ctx context.Context, pubsub *redis.PubSub, prefix, quoted string) {
	defer close(s.messages)
	closed := make(chan error, 1)
	context.AfterFunc(ctx, func() { closed <- pubsub.Close() })
	// This drains the channel to its end, or go-redis would wait to fill it.
	for m := range pubsub.Channel() {
		m.Channel = strings.TrimPrefix(m.Channel, prefix)
		m.Pattern = strings.TrimPrefix(m.Pattern, quoted)
		select {
		case s.messages <- m:
		case <-ctx.Done():
		}
	}
	s.stop()
	s.err = <-closed
}

// Channel returns the messages, with their channel and pattern unprefixed.
// It is closed when the subscription ends.
func (s *Subscription) Channel() <-chan *redis.Message { return s.messages }

// Close ends the subscription and discards unread messages. It may be called
// more than once.
func (s *Subscription) Close() error {
	s.stop()
	for range s.messages {
	}
	return s.err
}
