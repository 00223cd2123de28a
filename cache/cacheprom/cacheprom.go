// Package cacheprom exports a cache's Stats and Health to Prometheus.
//
// It reads them at each scrape, so it adds nothing to a read. The only labels
// are table and result, however many tenants there are; Cache.TenantStats has
// one tenant's counts. A table name that is not plain text is given as a Go
// string literal.
package cacheprom

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/metrics"
)

// NewCollector returns a collector of c's metrics, including those of tables
// defined later. To register several caches, tell them apart with
// prometheus.WrapRegistererWith.
func NewCollector(c *cache.Cache) prometheus.Collector {
	col := &collector{cache: c}
	for _, m := range metrics.All {
		name, kind := strings.ReplaceAll(m.Name, ".", "_"), prometheus.GaugeValue
		if m.Unit == metrics.Bytes {
			name += "_bytes"
		}
		if m.Kind == metrics.Counter {
			name, kind = name+"_total", prometheus.CounterValue
		}
		col.families = append(col.families, family{prometheus.NewDesc(name, m.Help, m.Labels, nil), kind, m.Read})
	}
	return col
}

type collector struct {
	cache    *cache.Cache
	families []family
}

type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
	read func(metrics.Snapshot, metrics.Emit)
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, f := range c.families {
		descs <- f.desc
	}
}

func (c *collector) Collect(series chan<- prometheus.Metric) {
	snapshot := metrics.Take(c.cache)
	for _, f := range c.families {
		f.read(snapshot, func(value int64, labels ...string) {
			series <- prometheus.MustNewConstMetric(f.desc, f.kind, float64(value), labels...)
		})
	}
}
