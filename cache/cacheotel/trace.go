package cacheotel

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/metrics"
)

// Trace returns a function for cache.Config.Trace. For each loader call and
// each invalidation it makes a span, tenantcache.load or tenantcache.invalidate,
// and records the time in the histogram tenantcache.operation.duration. A nil
// provider leaves its part out.
//
// A load's span is a child of the span of the caller that began it, and the
// parent of the loader's own spans.
func Trace(tracers trace.TracerProvider, meters metric.MeterProvider) (func(context.Context, cache.Operation) (context.Context, func(error)), error) {
	if tracers == nil {
		tracers = tracenoop.NewTracerProvider()
	}
	if meters == nil {
		meters = metricnoop.NewMeterProvider()
	}
	tracer := tracers.Tracer(scope)
	durations, err := meters.Meter(scope).Float64Histogram("tenantcache.operation.duration",
		metric.WithUnit("s"), metric.WithDescription("Time taken by loader calls and invalidations."),
		// From one round trip, past a lease, to the time limit of a load.
		metric.WithExplicitBucketBoundaries(.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30))
	if err != nil {
		return nil, fmt.Errorf("cacheotel: %w", err)
	}

	return func(ctx context.Context, op cache.Operation) (context.Context, func(error)) {
		attrs := []attribute.KeyValue{attribute.String("operation", op.Name)}
		if op.Table != "" {
			attrs = append(attrs, attribute.String("table", metrics.Text(op.Table)))
		}
		began := time.Now()
		ctx, span := tracer.Start(ctx, "tenantcache."+op.Name, trace.WithAttributes(attrs...),
			trace.WithAttributes(attribute.String("tenant", metrics.Text(string(op.Tenant))), attribute.Int("count", op.Count)))
		return ctx, func(err error) {
			outcome := "ok"
			if err != nil {
				outcome = "error"
				// OTLP takes only UTF-8.
				span.SetStatus(codes.Error, strings.ToValidUTF8(err.Error(), "\uFFFD"))
			}
			durations.Record(ctx, time.Since(began).Seconds(), metric.WithAttributes(append(attrs, attribute.String("outcome", outcome))...))
			span.End()
		}
	}, nil
}
