package tenantredis_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/bsm/redislock"
	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/tenantredis"
)

// scopedClient returns a scoped client of an embedded server.
func scopedClient() (rdb *redis.Client, stop func()) {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	rdb = redis.NewClient(&redis.Options{Addr: server.Addr()})
	if err := tenantredis.Scope(context.Background(), rdb, tenantredis.Config{}); err != nil {
		log.Fatal(err)
	}
	return rdb, func() { rdb.Close(); server.Close() }
}

func ExampleScope() {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	ctx := context.Background()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	if err := tenantredis.Scope(ctx, rdb, tenantredis.Config{Prefix: "app:"}); err != nil {
		log.Fatal(err)
	}

	acme, globex := cache.WithTenant(ctx, "acme"), cache.WithTenant(ctx, "globex")
	rdb.RPush(acme, "jobs", "invoice")
	rdb.RPush(globex, "jobs", "report")
	fmt.Println(server.Keys())
	fmt.Println(rdb.BLPop(globex, time.Second, "jobs").Val())
	fmt.Println(errors.Is(rdb.LLen(ctx, "jobs").Err(), cache.ErrNoTenant))
	fmt.Println(rdb.FlushAll(acme).Err())
	// Output:
	// [app:tenant:{acme}:@raw:jobs app:tenant:{globex}:@raw:jobs]
	// [jobs report]
	// true
	// tenantredis: refused FLUSHALL: it names no keys, and so could reach every tenant
}

func ExampleScope_locks() {
	rdb, stop := scopedClient()
	defer stop()

	locks := redislock.New(rdb)
	for _, tenant := range []cache.Tenant{"acme", "globex", "acme"} {
		_, err := locks.Obtain(cache.WithTenant(context.Background(), tenant), "save", time.Minute, nil)
		fmt.Println(tenant, err)
	}
	// Output:
	// acme <nil>
	// globex <nil>
	// acme redislock: not obtained
}

func ExampleCommon() {
	rdb, stop := scopedClient()
	defer stop()

	for _, tenant := range []cache.Tenant{"acme", "globex"} {
		ctx := cache.WithTenant(context.Background(), tenant)
		here := rdb.Incr(ctx, "online").Val()
		everywhere := rdb.Incr(tenantredis.Common(ctx), "online").Val()
		fmt.Println(tenant, here, "of", everywhere)
	}
	// Output:
	// acme 1 of 1
	// globex 1 of 2
}

func ExampleSubscribe() {
	rdb, stop := scopedClient()
	defer stop()

	acme := cache.WithTenant(context.Background(), "acme")
	sub, err := tenantredis.Subscribe(acme, rdb, "chat")
	if err != nil {
		log.Fatal(err)
	}
	defer sub.Close()

	rdb.Publish(cache.WithTenant(context.Background(), "globex"), "chat", "for globex")
	rdb.Publish(acme, "chat", "for acme")
	m := <-sub.Channel()
	fmt.Println(m.Channel, m.Payload)
	// Output: chat for acme
}
