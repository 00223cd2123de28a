package cache_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// echoing returns a node, and a read of acme from a table whose values are its keys.
func echoing(b *testing.B, cfg cache.Config) (c *cache.Cache, read func(key int)) {
	n := fixture.Start(b, cfg, new(fixture.DB))
	table := fixture.Define(b, n.Cache, cache.Spec[int, int]{
		Name: "Echo", Load: func(_ context.Context, _ cache.Tenant, key int) (int, error) { return key, nil },
	})
	return n.Cache, func(key int) {
		if got, err := table.GetOrCreate(context.Background(), "acme", key); got != key || err != nil {
			b.Fatalf("key %d gave %d, %v", key, got, err)
		}
	}
}

func BenchmarkHitByPlacement(b *testing.B) {
	for _, servers := range []int{0, 2} {
		b.Run("spread over "+strconv.Itoa(servers), func(b *testing.B) {
			cfg, all := cache.Config{Redis: redistest.Start(b).Client()}, make(map[string]redis.UniversalClient)
			for i := range servers {
				all[strconv.Itoa(i)] = redistest.Start(b).Client()
				cfg.Route = cache.Spread(all)
			}
			_, read := echoing(b, cfg)
			read(1)
			for b.Loop() {
				read(1)
			}
		})
	}
}

func BenchmarkChurnByBypass(b *testing.B) {
	for _, bypass := range []*cache.Bypass{nil, {Window: 100}} {
		b.Run("bypass "+strconv.FormatBool(bypass != nil), func(b *testing.B) {
			c, read := echoing(b, cache.Config{Redis: redistest.Start(b).Client(), Bypass: bypass})
			key := 0
			for ; key < 400; key++ {
				read(key)
			}
			for ; b.Loop(); key++ {
				read(key)
			}
			if c.Bypassed("acme") != (bypass != nil) {
				b.Fatalf("bypassed: %v", c.Bypassed("acme"))
			}
		})
	}
}
