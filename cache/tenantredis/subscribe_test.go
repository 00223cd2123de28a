package tenantredis_test

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/tenantredis"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

func TestSubscriptionsHearOneTenant(t *testing.T) {
	everywhere(t, func(t *testing.T, b backend) {
		for _, kind := range []struct {
			subscribe              func(context.Context, redis.UniversalClient, ...string) (*tenantredis.Subscription, error)
			publish, name, pattern string
		}{
			{tenantredis.Subscribe, "publish", "chat", ""},
			{tenantredis.PSubscribe, "publish", "*", "*"},
			{tenantredis.SSubscribe, "spublish", "chat", ""},
		} {
			if b.mini && kind.publish == "spublish" {
				continue
			}
			own := as(t, "*")
			sub, err := kind.subscribe(own, b.rdb, kind.name)
			ok(t, err)
			ok(t, b.rdb.Do(as(t, "acme"), kind.publish, "chat", "foreign").Err())
			ok(t, b.rdb.Do(tenantredis.Common(own), kind.publish, "chat", "common").Err())
			ok(t, b.rdb.Do(own, kind.publish, "chat", "own").Err())
			equal(t, <-sub.Channel(), &redis.Message{Channel: "chat", Pattern: kind.pattern, Payload: "own"})
			ok(t, sub.Close())
			ok(t, sub.Close())
		}
	})
}

func TestSubscriptionEndsWithItsContext(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr)
	rdb, subscribers := scope(t, proxy.Client()), proxy.Subscribers()
	ctx, cancel := context.WithCancel(as(t, "acme"))
	sub, err := tenantredis.Subscribe(ctx, rdb, "chat")
	ok(t, err)
	for range 300 { // more than go-redis buffers
		ok(t, rdb.Publish(ctx, "chat", "unread").Err())
	}

	subscribers.Silence()
	unconfirmed := make(chan error)
	go func() {
		_, err := tenantredis.Subscribe(ctx, rdb, "chat")
		unconfirmed <- err
	}()
	redistest.Eventually(t, func() bool { return subscribers.Counts().Conns >= 2 })
	cancel()
	fails(t, <-unconfirmed, context.Canceled, "")
	for range sub.Channel() {
	}
	redistest.Eventually(t, func() bool { return subscribers.Counts().Open == 0 })
}

func TestSubscribeErrors(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	rdb, ctx := scope(t, s.Client()), as(t, "acme")
	_, err := tenantredis.Subscribe(t.Context(), rdb, "chat")
	fails(t, err, cache.ErrNoTenant, "")
	_, err = tenantredis.Subscribe(ctx, rdb)
	fails(t, err, nil, "no channel")
	_, err = tenantredis.Subscribe(ctx, s.Client(), "chat")
	fails(t, err, nil, "not scoped")
	ok(t, s.Client().ACLSetUser(ctx, "default", "resetchannels").Err())
	_, err = tenantredis.Subscribe(ctx, rdb, "chat")
	fails(t, err, nil, "NOPERM")
}
