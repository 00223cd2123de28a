package cachetest_test

import (
	"context"
	"fmt"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/cachetest"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

func ExampleNodes() {
	t := new(redistest.Program) // stands in for your test's *testing.T
	defer t.Close()

	role := "admin"
	nodes := cachetest.Nodes(t, 2)
	roles, err := cache.Define(nodes[1], cache.Spec[int64, string]{
		Name: "UserRole",
		Load: func(context.Context, cache.Tenant, int64) (string, error) { return role, nil },
	})
	if err != nil {
		t.Fatalf("%v", err)
	}

	ctx := context.Background()
	fmt.Println(roles.GetOrCreate(ctx, "acme", 100))
	role = "viewer"
	fmt.Println(roles.GetOrCreate(ctx, "acme", 100))
	fmt.Println(nodes[0].Bump(ctx, "acme", cache.PermissionVersion))
	fmt.Println(roles.GetOrCreate(ctx, "acme", 100))
	// Output:
	// admin <nil>
	// admin <nil>
	// <nil>
	// viewer <nil>
}
