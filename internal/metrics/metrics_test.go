package metrics_test

import (
	"reflect"
	"testing"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/metrics"
)

// A field added to cache.Counts fails this test until a metric exports it.
func TestEachCountIsExportedOnce(t *testing.T) {
	t.Parallel()
	const mark = 42
	for field := range reflect.TypeFor[cache.Counts]().Fields() {
		var counts cache.Counts
		reflect.ValueOf(&counts).Elem().FieldByIndex(field.Index).SetInt(mark)
		snapshot := metrics.Snapshot{Stats: cache.Stats{Tables: map[string]cache.Counts{"UserRoles": counts}}}
		var exporters []string
		for _, m := range metrics.All {
			m.Read(snapshot, func(value int64, _ ...string) {
				if value == mark {
					exporters = append(exporters, m.Name)
				}
			})
		}
		if len(exporters) != 1 {
			t.Errorf("%s is exported by %q", field.Name, exporters)
		}
	}
}
