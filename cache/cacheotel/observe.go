// Package cacheotel reports a cache to OpenTelemetry: Observe its Stats and
// Health, and Trace its loads and invalidations. Neither adds anything to a hit.
// It imports only the API; the application chooses the SDK and the exporters.
//
// No metric has a tenant among its attributes, so the number of series does
// not grow with tenants. Spans do have one. A table name or tenant id that is
// not plain text is given as a Go string literal.
package cacheotel

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/metrics"
)

const scope = "github.com/tenantcache/tenantcache/cache/cacheotel"

// Observe reports c's metrics, including those of tables defined later, each
// time that meters collects. Unregister the result when c is closed. attrs go
// on every series, to tell several caches in one process apart.
func Observe(c *cache.Cache, meters metric.MeterProvider, attrs ...attribute.KeyValue) (metric.Registration, error) {
	if c == nil || meters == nil {
		return nil, errors.New("cacheotel: Observe needs a cache and a MeterProvider")
	}
	meter, attrs := meters.Meter(scope), slices.Clone(attrs)
	instruments := make([]metric.Int64Observable, len(metrics.All))
	observed := make([]metric.Observable, len(metrics.All))
	for i, m := range metrics.All {
		var err error
		if instruments[i], err = instrument(meter, m); err != nil {
			return nil, fmt.Errorf("cacheotel: %s: %w", m.Name, err)
		}
		observed[i] = instruments[i]
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		snapshot := metrics.Take(c)
		for i, m := range metrics.All {
			m.Read(snapshot, func(value int64, labels ...string) {
				all := slices.Clone(attrs)
				for j, label := range labels {
					all = append(all, attribute.String(m.Labels[j], label))
				}
				o.ObserveInt64(instruments[i], value, metric.WithAttributes(all...))
			})
		}
		return nil
	}, observed...)
}

func instrument(meter metric.Meter, m metrics.Metric) (metric.Int64Observable, error) {
	unit, help := metric.WithUnit(m.Unit), metric.WithDescription(m.Help)
	if m.Kind == metrics.Counter {
		return meter.Int64ObservableCounter(m.Name, unit, help)
	}
	return meter.Int64ObservableGauge(m.Name, unit, help)
}
