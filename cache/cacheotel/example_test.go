package cacheotel_test

import (
	"context"
	"fmt"
	"log"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/cacheotel"
)

func Example() {
	// An application has its own, or otel.GetTracerProvider and otel.GetMeterProvider.
	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	meters := sdkmetric.NewMeterProvider()

	ctx := context.Background()
	trace, err := cacheotel.Trace(tracers, meters)
	if err != nil {
		log.Fatal(err)
	}
	c, err := cache.New(ctx, cache.Config{SingleProcess: true, Trace: trace})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	observing, err := cacheotel.Observe(c, meters)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = observing.Unregister() }()

	if err := c.Bump(ctx, "acme", cache.PermissionVersion); err != nil {
		log.Fatal(err)
	}
	fmt.Println(spans.Ended()[0].Name())
	// Output: tenantcache.invalidate
}
