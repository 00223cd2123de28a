package tenantredis_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/internal/redistest"
)

func BenchmarkScope(b *testing.B) {
	s, ctx := redistest.Start(b), as(b, "acme")
	for _, client := range []struct {
		name, key string
		rdb       *redis.Client
	}{
		{"plain", "tenant:{acme}:@raw:k", s.Client()},
		{"scoped", "k", scope(b, s.Client())},
	} {
		rdb, key := client.rdb, client.key
		ok(b, rdb.Set(ctx, key, "value", 0).Err())
		get := func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := rdb.Get(ctx, key).Err(); err != nil {
					b.Fatal(err)
				}
			}
		}
		b.Run("GET/"+client.name, get)
		b.Run("Pipeline100/"+client.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				pipe := rdb.Pipeline()
				for range 100 {
					pipe.Get(ctx, key)
				}
				_, err := pipe.Exec(ctx)
				ok(b, err)
			}
		})
		rdb.AddHook(stopHook{new([]any)})
		b.Run("NoNetwork/"+client.name, get)
	}
}
