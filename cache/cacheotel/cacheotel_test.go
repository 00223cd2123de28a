package cacheotel_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/cacheotel"
	"github.com/tenantcache/tenantcache/internal/fixture"
)

// rig is a cache with everything switched on, and what it has reported.
type rig struct {
	*cache.Cache
	tracer       trace.Tracer
	spans        *tracetest.SpanRecorder
	reader       *sdkmetric.ManualReader
	registration metric.Registration
}

func start(t testing.TB) *rig {
	r := &rig{spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
	cfg := fixture.Config(nil)
	var err error
	cfg.Trace, err = cacheotel.Trace(tracers, meters)
	fixture.Must(t, err)
	r.Cache, r.tracer = fixture.Start(t, cfg, new(fixture.DB)).Cache, tracers.Tracer("test")
	r.registration, err = cacheotel.Observe(r.Cache, meters, attribute.String("app", "billing"))
	fixture.Must(t, err)
	return r
}

func encode(set attribute.Set) (text string) {
	for _, kv := range set.ToSlice() {
		text += fmt.Sprintf(" %s=%v", kv.Key, kv.Value.AsInterface())
	}
	return text
}

// collect returns each series' value; for a histogram, its count.
func (r *rig) collect(t testing.TB) map[string]int64 {
	var data metricdata.ResourceMetrics
	fixture.Must(t, r.reader.Collect(t.Context(), &data))
	series := make(map[string]int64)
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					series["sum "+m.Name+encode(p.Attributes)] = p.Value
				}
			case metricdata.Gauge[int64]:
				for _, p := range data.DataPoints {
					series["gauge "+m.Name+encode(p.Attributes)] = p.Value
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					series["histogram "+m.Name+encode(p.Attributes)] = int64(p.Count)
				}
			}
		}
	}
	return series
}

const (
	present = iota
	absent
	broken
)

func define(t testing.TB, c *cache.Cache, name string) *cache.Table[int, int] {
	return fixture.Define(t, c, cache.Spec[int, int]{Name: name, Load: func(_ context.Context, _ cache.Tenant, key int) (int, error) {
		return 1, map[int]error{absent: cache.ErrNotFound, broken: errors.New("down \xff")}[key]
	}})
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	r := start(t)
	table := define(t, r.Cache, "Menus\xff")
	for _, key := range []int{present, present, present, absent, broken} {
		_, _ = table.GetOrCreate(t.Context(), "acme", key)
	}
	fixture.Must(t, r.Bump(t.Context(), "acme", cache.PermissionVersion))

	const menus = ` table="Menus\xff"`
	got := r.collect(t)
	for name, want := range map[string]int64{
		"sum tenantcache.reads app=billing result=memory" + menus:                       2,
		"sum tenantcache.reads app=billing result=miss" + menus:                         3,
		"sum tenantcache.load.errors app=billing" + menus:                               1,
		"gauge tenantcache.healthy app=billing":                                         1,
		"histogram tenantcache.operation.duration operation=load outcome=ok" + menus:    2,
		"histogram tenantcache.operation.duration operation=load outcome=error" + menus: 1,
		"histogram tenantcache.operation.duration operation=invalidate outcome=ok":      1,
	} {
		if got[name] != want {
			t.Errorf("%s is %d, want %d", name, got[name], want)
		}
	}

	for i := range 500 {
		_, err := table.GetOrCreate(t.Context(), cache.Tenant(fmt.Sprint(i)), present)
		fixture.Must(t, err)
	}
	if many := r.collect(t); len(many) != len(got) {
		t.Errorf("%d series for one tenant, %d after 500 more", len(got), len(many))
	}
	fixture.Must(t, r.registration.Unregister())
	if _, ok := r.collect(t)["gauge tenantcache.healthy app=billing"]; ok {
		t.Error("still observed after Unregister")
	}
}

func TestSpans(t *testing.T) {
	t.Parallel()
	r := start(t)
	table := fixture.Define(t, r.Cache, cache.Spec[int, int]{Name: "Menus", Load: func(ctx context.Context, _ cache.Tenant, _ int) (int, error) {
		_, query := r.tracer.Start(ctx, "query")
		defer query.End()
		return 0, errors.New("down \xff")
	}})
	ctx, request := r.tracer.Start(t.Context(), "request")
	if _, err := table.GetOrCreate(ctx, "acme\xff", 1); err == nil {
		t.Fatal("the load did not fail")
	}
	fixture.Must(t, table.Invalidate(ctx, "acme", 1, 2))

	spans := r.spans.Ended()
	if len(spans) != 3 {
		t.Fatalf("got %d spans, want 3", len(spans))
	}
	check := func(span sdktrace.ReadOnlySpan, parent trace.SpanContext, want string, status sdktrace.Status) {
		t.Helper()
		got := span.Name() + encode(attribute.NewSet(span.Attributes()...))
		if got != want || span.Status() != status || span.Parent().SpanID() != parent.SpanID() {
			t.Errorf("got %s, %v, under %v; want %s, %v, under %v", got, span.Status(), span.Parent().SpanID(), want, status, parent.SpanID())
		}
	}
	check(spans[0], spans[1].SpanContext(), "query", sdktrace.Status{})
	check(spans[1], request.SpanContext(), `tenantcache.load count=1 operation=load table=Menus tenant="acme\xff"`,
		sdktrace.Status{Code: codes.Error, Description: "down \uFFFD"})
	check(spans[2], request.SpanContext(), "tenantcache.invalidate count=2 operation=invalidate tenant=acme", sdktrace.Status{})
}

func TestNilProviders(t *testing.T) {
	t.Parallel()
	r := start(t)
	if _, err := cacheotel.Observe(r.Cache, nil); err == nil {
		t.Error("Observe took a nil provider")
	}
	around, err := cacheotel.Trace(nil, nil)
	fixture.Must(t, err)
	ctx, request := r.tracer.Start(t.Context(), "request")
	ctx, end := around(ctx, cache.Operation{Name: "load"})
	end(errors.New("down"))
	if !request.IsRecording() || !trace.SpanContextFromContext(ctx).Equal(request.SpanContext()) {
		t.Error("the caller's span was ended, or did not reach the loader")
	}
}

func hit(t testing.TB, c *cache.Cache) func() {
	table, ctx := define(t, c, "Menus"), t.Context()
	return func() {
		if _, err := table.GetOrCreate(ctx, "acme", present); err != nil {
			t.Fatal(err)
		}
	}
}

func TestHitAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(1000, hit(t, start(t).Cache)); n != 0 {
		t.Errorf("a hit makes %v allocations", n)
	}
}

func BenchmarkHit(b *testing.B) {
	run := func(b *testing.B, c *cache.Cache) {
		read := hit(b, c)
		b.ReportAllocs()
		for b.Loop() {
			read()
		}
	}
	b.Run("off", func(b *testing.B) { run(b, fixture.Start(b, fixture.Config(nil), new(fixture.DB)).Cache) })
	b.Run("on", func(b *testing.B) { run(b, start(b).Cache) })
}
