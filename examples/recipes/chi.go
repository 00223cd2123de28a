package recipes

import (
	"context"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/cachehttp"
)

// Job is what goes on a queue. No context goes with it, so it names its tenant.
type Job struct {
	Tenant cache.Tenant
	Report string
}

// Reports is a service that builds reports after it has answered.
type Reports struct {
	Cache *cache.Cache
	// Session gives the tenant of a session token, or "" if it is not valid.
	Session func(ctx context.Context, token string) cache.Tenant
	// Build makes a report for cache.TenantFrom(ctx).
	Build   func(ctx context.Context, report string)
	Enqueue func(context.Context, Job) error
}

// Router returns the service's routes.
func (s *Reports) Router() http.Handler {
	router := chi.NewRouter()
	router.Use(cachehttp.Middleware(s.Cache, func(r *http.Request) cache.Tenant {
		cookie, err := r.Cookie("session")
		if err != nil {
			return ""
		}
		return s.Session(r.Context(), cookie.Value)
	}))
	router.Post("/reports/{report}/now", s.buildNow)
	router.Post("/reports/{report}/later", s.buildLater)
	return router
}

func (s *Reports) buildNow(w http.ResponseWriter, r *http.Request) {
	report := chi.URLParam(r, "report") // now: chi reuses the parameters after the handler returns
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
	go func() {
		defer cancel()
		s.Build(ctx, report)
	}()
	w.WriteHeader(http.StatusAccepted)
}

func (s *Reports) buildLater(w http.ResponseWriter, r *http.Request) {
	job := Job{Tenant: cache.TenantFrom(r.Context()), Report: chi.URLParam(r, "report")}
	if err := s.Enqueue(r.Context(), job); err != nil {
		http.Error(w, "the queue is not available", http.StatusServiceUnavailable)
		return
	}
	w.WriteHeader(http.StatusAccepted)
}

// Work runs a job from the queue.
func (s *Reports) Work(ctx context.Context, job Job) error {
	if err := job.Tenant.Validate(); err != nil {
		return err
	}
	s.Build(cache.WithTenant(ctx, job.Tenant), job.Report)
	return nil
}
