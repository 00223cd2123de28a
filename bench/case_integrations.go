package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/cachehttp"
	"github.com/tenantcache/tenantcache/cache/cacheotel"
	"github.com/tenantcache/tenantcache/cache/cacheprom"
	"github.com/tenantcache/tenantcache/cache/tenantredis"
)

func metrics() benchmark {
	prom := contender{"Prometheus", reference, func(e *env, s setup) node {
		c, registry := newCache(e, s.addr, nil), prometheus.NewRegistry()
		e.must(registry.Register(cacheprom.NewCollector(c)))
		scrape(e, func() (int, error) {
			families, err := registry.Gather()
			return len(families), err
		})
		return &oursNode{c, true}
	}}
	otel := contender{"OpenTelemetry", reference, func(e *env, s setup) node {
		reader := sdkmetric.NewManualReader()
		meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
		trace, err := cacheotel.Trace(sdktrace.NewTracerProvider(), meters)
		e.must(err)
		c := newCache(e, s.addr, func(cfg *cache.Config) { cfg.Trace = trace })
		_, err = cacheotel.Observe(c, meters)
		e.must(err)
		scrape(e, func() (int, error) {
			var collected metricdata.ResourceMetrics
			err := reader.Collect(background, &collected)
			return len(collected.ScopeMetrics), err
		})
		return &oursNode{c, true}
	}}
	off := oursWith("no metrics", true, nil)
	b := benchmark{name: "metrics"}
	for _, on := range []contender{prom, otel} {
		for _, r := range localRows(roles, []contender{on, off}, within("Time", 1.1, named(off.name)), noAllocations) {
			r.name = on.name + ", " + r.name
			b.rows = append(b.rows, r)
		}
	}
	return b
}

// scrape collects metrics until the trial ends, often enough to fall within it.
func scrape(e *env, collect func() (found int, err error)) {
	ctx, stop := context.WithCancel(background)
	var scraping sync.WaitGroup
	var found int
	var err error
	scraping.Go(func() {
		for found, err = collect(); err == nil; found, err = collect() {
			select {
			case <-time.After(usualTime / 2):
			case <-ctx.Done():
				return
			}
		}
	})
	e.Cleanup(func() {
		stop()
		scraping.Wait()
		e.must(err)
		e.expect(found > 0, "no metrics were collected")
	})
}

func scopedClient() benchmark {
	gets := func(scoped bool, pipelined int) func(*env) []figure {
		return func(e *env) []figure {
			tenant, rdb := tenantName(0), goRedis(e, &redis.Options{Addr: e.server.Addr})
			ctx := cache.WithTenant(background, cache.Tenant(tenant))
			key := func(k string) string { return "tenant:{" + tenant + "}:@raw:" + k }
			e.must(e.admin.Set(background, key("online"), "yes", 0).Err())
			if scoped {
				e.must(tenantredis.Scope(background, rdb, tenantredis.Config{}))
				key = func(k string) string { return k }
			}
			get := func(int) error {
				var reply *redis.StringCmd
				if pipelined == 1 {
					reply = rdb.Get(ctx, key("online"))
				} else {
					p := rdb.Pipeline()
					for range pipelined {
						reply = p.Get(ctx, key("online"))
					}
					if _, err := p.Exec(ctx); err != nil {
						return err
					}
				}
				if reply.Err() == nil && reply.Val() != "yes" {
					return errWrongValue
				}
				return reply.Err()
			}
			e.must(get(0))
			timing := e.spin(1, 1, get)
			return []figure{timing.each(), timing.allocations()}
		}
	}
	compare := func(name string, pipelined int) row {
		return row{name: name, entrants: []entrant{
			{name: "scoped", trial: gets(true, pipelined)}, {name: "plain, prefixed by hand", trial: gets(false, pipelined)},
		}}
	}
	return benchmark{name: "scoped-client", rows: []row{compare("GET", 1), compare("pipeline of 100 GETs", 100)}}
}

func middleware() benchmark {
	requests := func(wrapped bool) func(*env) []figure {
		return func(e *env) []figure {
			n, list := e.start(oursShared, setup{}).(*oursNode), refs(0, 1, 1)
			t := open(e, n, byID(e, roles))
			t.warm(e, list)
			tenant, read := cache.Tenant(list[0].tenant), t.reader(background, list)
			var err error
			var handler http.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				if !wrapped || cache.TenantFrom(r.Context()) == tenant {
					err = read(0)
				}
			})
			if wrapped {
				handler = cachehttp.Middleware(n.Cache, func(*http.Request) cache.Tenant { return tenant })(handler)
			}
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/roles", nil)
			timing := e.spin(1, 1, func(int) error {
				err = cache.ErrNoTenant // unless the handler runs, and is given it
				handler.ServeHTTP(w, r)
				return err
			})
			return []figure{timing.each(), timing.allocations()}
		}
	}
	return benchmark{name: "middleware", rows: []row{{name: "a handler that makes one local hit", entrants: []entrant{
		{name: "with the middleware", trial: requests(true)}, {name: "without", trial: requests(false)},
	}}}}
}
