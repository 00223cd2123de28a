// Package cachehttp carries a request's tenant into its context, for net/http
// and the routers built on it.
//
// The tenant must come from authentication: a session, a verified token or a
// client certificate. A header, host name or path that the client chooses lets
// it read any tenant.
//
// Work that outlives the request keeps the tenant with context.WithoutCancel.
// A queued job stores cache.TenantFrom in its payload, and its worker restores
// it with cache.WithTenant.
package cachehttp

import (
	"errors"
	"net/http"

	"github.com/tenantcache/tenantcache/cache"
)

// The response header that Middleware sets, and its values.
const (
	ModeHeader = "X-Cache-Mode"
	// ModeCache means that the tenant's reads go through the cache. It does not
	// say that any of them was a hit.
	ModeCache = "CACHE"
	// ModeBypass means that they go to the loader, under cache.Config.Bypass.
	ModeBypass = "BYPASS"
)

// Middleware puts the tenant that tenantOf gives into the request's context,
// for cache.TenantFrom, and sets ModeHeader to the tenant's mode on c as the
// request begins. Install it after the middleware that authenticates.
//
// If tenantOf gives "", the request is refused with 403, even if its context
// already has a tenant. An id past cache.MaxTenantBytes is refused with 400.
func Middleware(c *cache.Cache, tenantOf func(*http.Request) cache.Tenant) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			tenant := tenantOf(r)
			if err := tenant.Validate(); err != nil {
				status := http.StatusBadRequest
				if errors.Is(err, cache.ErrNoTenant) {
					status = http.StatusForbidden
				}
				http.Error(w, err.Error(), status)
				return
			}
			mode := ModeCache
			if c.Bypassed(tenant) {
				mode = ModeBypass
			}
			w.Header().Set(ModeHeader, mode)
			next.ServeHTTP(w, r.WithContext(cache.WithTenant(r.Context(), tenant)))
		})
	}
}
