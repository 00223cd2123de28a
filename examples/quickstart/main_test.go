package main

import (
	"context"
	"fmt"

	"github.com/tenantcache/tenantcache/internal/redistest"
)

func Example() {
	var program redistest.Program
	defer program.Close()
	addr := redistest.Start(&program).Addr
	for range 2 {
		if err := run(context.Background(), addr); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// [admin] <nil>
	// [viewer] <nil>
	// [admin] <nil>
	// [viewer] <nil>
}
