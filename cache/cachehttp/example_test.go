package cachehttp_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/cachehttp"
)

func ExampleMiddleware() {
	c, err := cache.New(context.Background(), cache.Config{SingleProcess: true})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	sessions := map[string]cache.Tenant{"Bearer 5f2c": "acme"}
	withTenant := cachehttp.Middleware(c, func(r *http.Request) cache.Tenant {
		return sessions[r.Header.Get("Authorization")]
	})
	handler := withTenant(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println("serving", cache.TenantFrom(r.Context()))
	}))

	for _, credentials := range []string{"Bearer 5f2c", "Bearer expired"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/menus", nil)
		r.Header.Set("Authorization", credentials)
		handler.ServeHTTP(w, r)
		fmt.Printf("%d %q\n", w.Code, w.Header().Get(cachehttp.ModeHeader))
	}
	// Output:
	// serving acme
	// 200 "CACHE"
	// 403 ""
}
