package cache_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
)

// must ends the program on an error.
func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// embeddedRedis stands in for a real server.
func embeddedRedis() (rdb *redis.Client, stop func()) {
	server := must(miniredis.Run())
	rdb = redis.NewClient(&redis.Options{Addr: server.Addr()})
	return rdb, func() { rdb.Close(); server.Close() }
}

func Example() {
	ctx := context.Background()
	c := must(cache.New(ctx, cache.Config{SingleProcess: true})) // with several processes: Config{Redis: rdb}
	defer c.Close()

	database := map[int64][]string{100: {"admin"}}
	roles := must(cache.Define(c, cache.Spec[int64, []string]{
		Name: "UserRoles",
		Load: func(_ context.Context, t cache.Tenant, uid int64) ([]string, error) {
			fmt.Println("loading user", uid, "of", t)
			return database[uid], nil
		},
	}))
	fmt.Println(roles.GetOrCreate(ctx, "acme", 100))
	fmt.Println(roles.GetOrCreate(ctx, "acme", 100))

	database[100] = []string{"viewer"}
	if err := c.Bump(ctx, "acme", cache.PermissionVersion); err != nil {
		log.Fatal(err)
	}
	fmt.Println(roles.GetOrCreate(ctx, "acme", 100))
	// Output:
	// loading user 100 of acme
	// [admin] <nil>
	// [admin] <nil>
	// loading user 100 of acme
	// [viewer] <nil>
}

func ExampleCache_Update() {
	ctx := context.Background()
	c := must(cache.New(ctx, cache.Config{SingleProcess: true}))
	defer c.Close()
	database := map[int64]string{100: "admin"}
	roles := must(cache.Define(c, cache.Spec[int64, string]{
		Name: "UserRole",
		Load: func(_ context.Context, _ cache.Tenant, uid int64) (string, error) { return database[uid], nil },
	}))
	fmt.Println(must(roles.GetOrCreate(ctx, "acme", 100)))

	err := c.Update(ctx, "acme", roles.Keys(100), func(context.Context) error {
		database[100] = "viewer" // a transaction, from begin to commit
		return nil
	})
	switch {
	case errors.Is(err, cache.ErrNotConfirmed):
		fmt.Println("saved; other nodes may lag until Redis is back")
	case err != nil:
		fmt.Println("not saved:", err)
	default:
		fmt.Println(must(roles.GetOrCreate(ctx, "acme", 100)))
	}
	// Output:
	// admin
	// viewer
}

func ExampleCache_InvalidateTags() {
	ctx := context.Background()
	c := must(cache.New(ctx, cache.Config{SingleProcess: true}))
	defer c.Close()
	database := map[string]int{"ann": 12, "bob": 13}
	roles := must(cache.Define(c, cache.Spec[string, int]{
		Name: "UserRole",
		Load: func(_ context.Context, _ cache.Tenant, user string) (int, error) { return database[user], nil },
		Tags: func(_ string, role int) []string { return []string{fmt.Sprint("role:", role)} },
	}))
	must(roles.GetOrCreateMany(ctx, "acme", []string{"ann", "bob"}))

	if err := c.InvalidateTags(ctx, "acme", "role:12"); err != nil {
		log.Fatal(err)
	}
	fmt.Println("ann:", must(roles.Read(ctx, "acme", "ann")).Source)
	fmt.Println("bob:", must(roles.Read(ctx, "acme", "bob")).Source)
	// Output:
	// ann: loader
	// bob: memory
}

func ExampleSpec_staleOnError() {
	ctx := context.Background()
	c := must(cache.New(ctx, cache.Config{SingleProcess: true}))
	defer c.Close()
	var outage error
	settings := must(cache.Define(c, cache.Spec[string, string]{
		Name: "Settings", TTL: 10 * time.Millisecond, StaleOnError: time.Hour,
		Load: func(context.Context, cache.Tenant, string) (string, error) { return "Acme Admin", outage },
	}))
	must(settings.GetOrCreate(ctx, "acme", "site.name"))

	outage = errors.New("the database is down")
	time.Sleep(10 * time.Millisecond)
	got := must(settings.Read(ctx, "acme", "site.name"))
	fmt.Println(got.Value, "- stale:", got.Stale)

	// What was invalidated is never served.
	if err := settings.Invalidate(ctx, "acme", "site.name"); err != nil {
		log.Fatal(err)
	}
	_, err := settings.Read(ctx, "acme", "site.name")
	fmt.Println(err)
	// Output:
	// Acme Admin - stale: true
	// the database is down
}

func ExampleSpec_listKeys() {
	ctx := context.Background()
	c := must(cache.New(ctx, cache.Config{SingleProcess: true}))
	defer c.Close()
	database := map[int]string{1: "ann"}
	users := must(cache.Define(c, cache.Spec[int, string]{
		Name: "Users",
		Load: func(_ context.Context, _ cache.Tenant, id int) (string, error) {
			if name, ok := database[id]; ok {
				return name, nil
			}
			return "", cache.ErrNotFound
		},
		ListKeys: func(context.Context, cache.Tenant) ([]int, error) { return []int{1}, nil },
	}))

	// The first read has the filter built, in the background.
	for id := 1000; c.TenantStats("acme").Filtered == 0; id++ {
		_, _ = users.GetOrCreate(ctx, "acme", id)
	}
	loads := c.TenantStats("acme").Loads
	_, err := users.GetOrCreate(ctx, "acme", 2)
	fmt.Println(err, "- loads:", c.TenantStats("acme").Loads-loads)

	database[2] = "bob"
	if err := users.Invalidate(ctx, "acme", 2); err != nil {
		log.Fatal(err)
	}
	fmt.Println(users.GetOrCreate(ctx, "acme", 2))
	// Output:
	// tenantcache: not found - loads: 0
	// bob <nil>
}

func ExampleBypass() {
	ctx := context.Background()
	c := must(cache.New(ctx, cache.Config{SingleProcess: true, Bypass: &cache.Bypass{Window: 100}}))
	defer c.Close()
	pages := must(cache.Define(c, cache.Spec[int, string]{
		Name: "Pages",
		Load: func(context.Context, cache.Tenant, int) (string, error) { return "a page", nil },
	}))

	for page := range 500 {
		must(pages.GetOrCreate(ctx, "crawler", page))
	}
	fmt.Println("no key twice, bypassed:", c.Bypassed("crawler"))
	for range 100 {
		must(pages.GetOrCreate(ctx, "crawler", 1000))
	}
	fmt.Println("one key often, bypassed:", c.Bypassed("crawler"))
	// Output:
	// no key twice, bypassed: true
	// one key often, bypassed: false
}

func ExampleSpread() {
	one, stopOne := embeddedRedis()
	defer stopOne()
	two, stopTwo := embeddedRedis()
	defer stopTwo()

	// The names place the tenants, so a server can change its address.
	route := cache.Spread(map[string]redis.UniversalClient{"one": one, "two": two})
	c := must(cache.New(context.Background(), cache.Config{Redis: one, Route: route, Backends: []redis.UniversalClient{one, two}}))
	defer c.Close()
	for _, t := range []cache.Tenant{"acme", "globex", "initech"} {
		fmt.Println(t, "is on the first:", route(t) == one)
	}
	// Output:
	// acme is on the first: false
	// globex is on the first: true
	// initech is on the first: true
}

func ExampleCache_Purge() {
	rdb, stop := embeddedRedis()
	defer stop()
	ctx := context.Background()
	// A new Redis makes its first invalidation wait for one lease.
	c := must(cache.New(ctx, cache.Config{Redis: rdb, Lease: 200 * time.Millisecond, RedisTimeout: 2 * time.Second}))
	defer c.Close()
	names := must(cache.Define(c, cache.Spec[int, string]{
		Name: "Names",
		Load: func(context.Context, cache.Tenant, int) (string, error) { return "ann", nil },
	}))
	must(names.GetOrCreate(ctx, "acme", 1))

	if err := c.Purge(ctx, "acme", func(p cache.PurgeProgress) {
		if p.Done {
			fmt.Println("removed", p.Removed, "keys") // the entry and two versions
		}
	}); err != nil {
		log.Fatal(err)
	}
	// Output: removed 3 keys
}
