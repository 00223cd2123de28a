// Package cachetest gives a test a real cache, or several nodes, with no Redis
// to install.
//
// Each call starts a miniredis of its own, so parallel tests share nothing.
// TTLs run in real time, no invalidation waits for a lease, and the test's
// cleanup leaves no goroutine. With goleak, check from TestMain, or from a
// t.Cleanup registered before the call: a deferred check runs too early.
package cachetest

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/embedded"
)

// TB is the part of testing.TB that this package needs.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// New returns one node. It is Nodes with n = 1.
func New(t TB, changes ...func(*cache.Config)) *cache.Cache {
	t.Helper()
	return Nodes(t, 1, changes...)[0]
}

// Nodes returns n nodes on one Redis, which are closed at t's cleanup. Define
// the same tables on each.
//
// changes may edit each node's Config. It starts with a client of the node's
// own, 16 MiB of memory, and a Lease and a RedisTimeout so long that a busy
// machine does not change which tier answers.
func Nodes(t TB, n int, changes ...func(*cache.Config)) []*cache.Cache {
	t.Helper()
	if n < 1 {
		t.Fatalf("cachetest: %d nodes asked for; the least is 1", n)
	}
	server, err := embedded.Start()
	if err != nil {
		t.Fatalf("cachetest: starting miniredis: %v", err)
	}
	t.Cleanup(server.Close)

	nodes := make([]*cache.Cache, n)
	for i := range nodes {
		rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
		t.Cleanup(func() { _ = rdb.Close() }) // the test may have closed it
		cfg := cache.Config{Redis: rdb, LocalBytes: 16 << 20, Lease: time.Minute, RedisTimeout: 10 * time.Second}
		for _, change := range changes {
			change(&cfg)
		}
		c, err := cache.New(context.Background(), cfg)
		if err != nil {
			t.Fatalf("cachetest: %v", err)
		}
		t.Cleanup(func() { _ = c.Close() }) // a test that cares calls Close itself
		server.Settle(cfg.Prefix)
		nodes[i] = c
	}
	return nodes
}
