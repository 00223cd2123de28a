package cacheprom_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/cacheprom"
)

func ExampleNewCollector() {
	ctx := context.Background()
	c, err := cache.New(ctx, cache.Config{SingleProcess: true})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(cacheprom.NewCollector(c))
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

	if err := c.Bump(ctx, "acme", cache.PermissionVersion); err != nil {
		log.Fatal(err)
	}
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(w.Body.String()) {
		if strings.HasPrefix(line, "tenantcache_invalidations") {
			fmt.Print(line)
		}
	}
	// Output: tenantcache_invalidations_total 1
}
