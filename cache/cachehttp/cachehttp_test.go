package cachehttp_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/cachehttp"
	"github.com/tenantcache/tenantcache/internal/fixture"
)

func start(t testing.TB) *fixture.Node {
	cfg := fixture.Config(nil)
	cfg.Bypass = &cache.Bypass{Window: 10}
	return fixture.Start(t, cfg, new(fixture.DB), func(s *fixture.Spec) {
		s.Load = func(context.Context, cache.Tenant, int64) ([]fixture.Role, error) { return nil, nil }
	})
}

// serve sends a request of tenant to a handler that echoes its context's tenant.
func serve(c *cache.Cache, tenant cache.Tenant) *httptest.ResponseRecorder {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "served "+string(cache.TenantFrom(r.Context())))
	})
	w := httptest.NewRecorder()
	r := httptest.NewRequestWithContext(cache.WithTenant(context.Background(), "left over"), http.MethodGet, "/", nil)
	cachehttp.Middleware(c, func(*http.Request) cache.Tenant { return tenant })(echo).ServeHTTP(w, r)
	return w
}

func TestTenantReachesTheHandler(t *testing.T) {
	t.Parallel()
	c := start(t).Cache
	for _, tenant := range []cache.Tenant{"acme", " 株式会社 ", "a\r\nb: \xff", cache.Tenant(strings.Repeat("x", cache.MaxTenantBytes))} {
		w := serve(c, tenant)
		if w.Body.String() != "served "+string(tenant) || w.Header().Get("X-Cache-Mode") != "CACHE" {
			t.Errorf("%q: got %q, %v", tenant, w.Body, w.Header())
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	c := start(t).Cache
	for _, test := range []struct {
		tenant string
		status int
		cause  string
	}{
		{"", http.StatusForbidden, "no tenant"},
		{strings.Repeat("x", cache.MaxTenantBytes+1), http.StatusBadRequest, "too large"},
	} {
		w := serve(c, cache.Tenant(test.tenant))
		if body := w.Body.String(); w.Code != test.status || !strings.Contains(body, test.cause) || strings.Contains(body, "served") {
			t.Errorf("got %d %q, want %d and %q", w.Code, body, test.status, test.cause)
		}
	}
}

func TestModeFollowsBypass(t *testing.T) {
	t.Parallel()
	node := start(t)
	read := func(key func(i int64) int64) {
		for i := range int64(100) {
			_, err := node.Roles.GetOrCreate(t.Context(), "noisy", key(i))
			fixture.Must(t, err)
		}
	}
	want := func(tenant cache.Tenant, mode string) {
		t.Helper()
		if got := serve(node.Cache, tenant).Header().Get(cachehttp.ModeHeader); got != mode {
			t.Errorf("%s has mode %q, want %q", tenant, got, mode)
		}
	}
	read(func(i int64) int64 { return i })
	want("noisy", "BYPASS")
	want("quiet", "CACHE")
	read(func(int64) int64 { return -1 })
	want("noisy", "CACHE")
}

func BenchmarkMiddleware(b *testing.B) {
	nothing := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	h := cachehttp.Middleware(start(b).Cache, func(*http.Request) cache.Tenant { return "acme" })(nothing)
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	b.ReportAllocs()
	for b.Loop() {
		h.ServeHTTP(w, r)
	}
}
