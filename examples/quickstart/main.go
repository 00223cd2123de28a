// Quickstart caches a permission check and revokes it. It needs a Redis at
// $REDIS_ADDR, or else at localhost:6379.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
)

func main() {
	if err := run(context.Background(), os.Getenv("REDIS_ADDR")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, addr string) error {
	db := map[cache.Tenant]map[int64][]string{"acme": {100: {"admin"}}} // stands for your database

	c, err := cache.New(ctx, cache.Config{Redis: redis.NewClient(&redis.Options{Addr: addr})})
	if err != nil {
		return err
	}
	defer c.Close()

	roles, err := cache.Define(c, cache.Spec[int64, []string]{
		Name: "UserRoles",
		Load: func(_ context.Context, t cache.Tenant, uid int64) ([]string, error) { return db[t][uid], nil },
	})
	if err != nil {
		return err
	}
	fmt.Println(roles.GetOrCreate(ctx, "acme", 100)) // [admin], from memory from now on

	db["acme"][100] = []string{"viewer"}
	if err := c.Bump(ctx, "acme", cache.PermissionVersion); err != nil {
		return err
	}
	fmt.Println(roles.GetOrCreate(ctx, "acme", 100)) // [viewer], here and on every other node

	// The map starts afresh with each run, so its entries must not outlive this one.
	return c.InvalidateTenant(ctx, "acme")
}
