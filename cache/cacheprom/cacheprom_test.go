package cacheprom_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/cacheprom"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

func register(c *cache.Cache) *prometheus.Registry {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(cacheprom.NewCollector(c))
	return registry
}

// scrape returns each series under its name and label values, joined by spaces.
func scrape(t testing.TB, registry *prometheus.Registry) map[string]float64 {
	t.Helper()
	families, err := registry.Gather()
	fixture.Must(t, err)
	if problems, err := promlint.NewWithMetricFamilies(families).Lint(); err != nil || len(problems) > 0 {
		t.Fatal(problems, err)
	}
	series := make(map[string]float64)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			words := []string{family.GetName()}
			for _, label := range m.GetLabel() {
				words = append(words, label.GetValue())
			}
			series[strings.Join(words, " ")] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
	}
	return series
}

// read defines a table and reads a key of it for each of n tenants.
func read(t testing.TB, c *cache.Cache, name string, n int) {
	table := fixture.Define(t, c, cache.Spec[int, int]{
		Name: name, Load: func(context.Context, cache.Tenant, int) (int, error) { return 1, nil },
	})
	for i := range n {
		_, err := table.GetOrCreate(t.Context(), cache.Tenant(fmt.Sprint("\xff", i)), 1)
		fixture.Must(t, err)
	}
}

func TestMetricsFollowTheNode(t *testing.T) {
	t.Parallel()
	var db fixture.DB
	db.Set("acme", 100, "admin")
	server := redistest.Start(t)
	node := fixture.Start(t, fixture.Config(server.Client()), &db)
	registry := register(node.Cache)
	fixture.Must(t, node.Bump(t.Context(), "acme", cache.PermissionVersion))
	node.Warm("acme", 100, "admin")

	got := scrape(t, registry)
	for name, want := range map[string]float64{
		"tenantcache_reads_total memory UserRoles": 1,
		"tenantcache_reads_total miss UserRoles":   1,
		"tenantcache_loads_total UserRoles":        1,
		"tenantcache_invalidations_total":          1,
		"tenantcache_memory_limit_bytes":           8 << 20,
		"tenantcache_backends":                     1,
	} {
		if got[name] != want {
			t.Errorf("%s is %v, want %v", name, got[name], want)
		}
	}
	awaitHealth := func(want float64) {
		redistest.Eventually(t, func() bool {
			got := scrape(t, registry)
			return got["tenantcache_healthy"] == want && got["tenantcache_leases"] == want && got["tenantcache_subscriptions"] == want
		})
	}
	awaitHealth(1)
	server.Kill()
	awaitHealth(0)
}

func TestSeriesDoNotGrowWithTenants(t *testing.T) {
	t.Parallel()
	count := func(tenants int) int {
		c := fixture.Start(t, fixture.Config(nil), new(fixture.DB)).Cache
		read(t, c, "Menus", tenants)
		return len(scrape(t, register(c)))
	}
	if few, many := count(1), count(500); few != many {
		t.Errorf("%d series for one tenant, %d for 500", few, many)
	}
}

func TestTableNamesStayApart(t *testing.T) {
	t.Parallel()
	c := fixture.Start(t, fixture.Config(nil), new(fixture.DB)).Cache
	registry := register(c)
	labels := map[string]string{"菜单 2": "菜单 2", "\xff": `"\xff"`, "\xfe": `"\xfe"`, `"\xff"`: `"\"\\xff\""`, "a\nb": `"a\nb"`}
	for name := range labels {
		read(t, c, name, 1)
	}
	got := scrape(t, registry)
	for name, label := range labels {
		if got["tenantcache_loads_total "+label] != 1 {
			t.Errorf("table %q has no load under the label %s", name, label)
		}
	}
}

func BenchmarkScrape(b *testing.B) {
	for _, tenants := range []int{1, 1000} {
		b.Run(fmt.Sprint("tenants=", tenants), func(b *testing.B) {
			c := fixture.Start(b, fixture.Config(nil), new(fixture.DB)).Cache
			read(b, c, "Menus", tenants)
			registry := register(c)
			for b.Loop() {
				_, err := registry.Gather()
				fixture.Must(b, err)
			}
		})
	}
}
