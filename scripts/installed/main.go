// Installed is the program that scripts/check-install builds in a new module,
// as a user would. It revokes a role through the library, and then through the
// installed command.
//
// Usage: installed REDIS_URL COMMAND
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: installed REDIS_URL COMMAND")
	}
	url, command := os.Args[1], os.Args[2]
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	var row atomic.Value // the database
	row.Store("admin")
	var nodes [2]*cache.Cache
	var roles [2]*cache.Table[int64, string]
	for i := range nodes {
		opt, err := redis.ParseURL(url)
		must(err)
		nodes[i], err = cache.New(ctx, cache.Config{Redis: redis.NewClient(opt), RedisTimeout: 5 * time.Second})
		must(err)
		roles[i], err = cache.Define(nodes[i], cache.Spec[int64, string]{
			Name: "UserRoles",
			Load: func(context.Context, cache.Tenant, int64) (string, error) { return row.Load().(string), nil },
		})
		must(err)
	}

	// expect reads on each node until memory answers. Every answer must be role.
	expect := func(when, role string) {
		for i, table := range roles {
			for got := (cache.Result[string]{}); got.Source != cache.FromMemory; time.Sleep(time.Millisecond) {
				var err error
				got, err = table.Read(ctx, "acme", 100)
				must(err)
				if got.Value != role {
					log.Fatalf("%s, node %d gave %q from %s; want %q", when, i+1, got.Value, got.Source, role)
				}
			}
		}
		fmt.Printf("%s, both nodes serve %q\n", when, role)
	}

	expect("at first", "admin")
	must(nodes[0].Update(ctx, "acme", cache.PermissionVersion, func(context.Context) error {
		row.Store("editor")
		return nil
	}))
	expect("after Update", "editor")

	row.Store("viewer")
	expect("after a write with no invalidation", "editor")
	bump := exec.CommandContext(ctx, command, "--redis", url, "bump", "acme")
	bump.Stdout, bump.Stderr = os.Stdout, os.Stderr
	must(bump.Run())
	expect("after the command's bump", "viewer")

	for _, c := range nodes {
		must(c.Close())
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
