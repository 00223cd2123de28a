// Package metrics lists what packages cacheotel and cacheprom export.
//
// No label names a tenant or a backend, since their number has no small
// bound. The series grow only with the tables.
package metrics

import (
	"strconv"

	"github.com/tenantcache/tenantcache/cache"
)

// Kind says how a metric's value moves.
type Kind int

// The kinds.
const (
	Counter Kind = iota
	Gauge
)

// Bytes is the Unit of a size.
const Bytes = "By"

// Metric is one family of series.
type Metric struct {
	Kind Kind
	// Name and Unit are in OpenTelemetry's form.
	Name, Unit, Help string
	Labels           []string
	// Read emits each series.
	Read func(Snapshot, Emit)
}

// Emit takes one series, with a value for each of its metric's labels.
type Emit func(value int64, labels ...string)

// Snapshot is what one collection reads from.
type Snapshot struct {
	cache.Stats
	cache.Health
}

// Take reads c's state, without using the network.
func Take(c *cache.Cache) Snapshot { return Snapshot{c.Stats(), c.Health()} }

// Text makes any bytes fit for a label, which must be UTF-8. Plain text stays
// as it is, and the rest becomes a Go string literal, so no two names merge.
func Text(s string) string {
	if quoted := strconv.Quote(s); len(quoted) != len(s)+2 {
		return quoted
	}
	return s
}

// All is every metric.
var All = []Metric{
	{
		Kind: Counter, Name: "tenantcache.reads", Unit: "{read}", Help: "Keys read, by result: a hit in memory, the filter or Redis, or a miss.",
		Labels: []string{"table", "result"},
		Read: func(s Snapshot, emit Emit) {
			for name, c := range s.Tables {
				name = Text(name)
				emit(c.MemoryHits, name, "memory")
				emit(c.Filtered, name, "filter")
				emit(c.RedisHits, name, "redis")
				emit(c.Misses, name, "miss")
			}
		},
	},
	table(Counter, "loads", "{load}", "Calls of a loader.", func(c cache.Counts) int64 { return c.Loads }),
	table(Counter, "load.errors", "{load}", "Calls of a loader that failed.", func(c cache.Counts) int64 { return c.LoadErrors }),
	table(Counter, "redis.errors", "{error}", "Steps of reads that Redis failed or the breaker refused.", func(c cache.Counts) int64 { return c.RedisErrors }),
	table(Counter, "oversized_values", "{value}", "Values returned but not cached, for being past a limit.", func(c cache.Counts) int64 { return c.TooLarge }),
	table(Counter, "stale_reads", "{read}", "Misses answered with an expired value.", func(c cache.Counts) int64 { return c.StaleHits }),
	table(Counter, "refreshes", "{key}", "Keys taken up for a reload ahead of their expiry.", func(c cache.Counts) int64 { return c.Refreshes }),
	table(Counter, "bypassed_reads", "{read}", "Reads made while their tenant was bypassed.", func(c cache.Counts) int64 { return c.Bypassed }),
	table(Counter, "audits", "{entry}", "Hits compared with the loader.", func(c cache.Counts) int64 { return c.Audits }),
	table(Counter, "audit.mismatches", "{entry}", "Entries that differed with no invalidation to explain it.", func(c cache.Counts) int64 { return c.Mismatches }),
	table(Counter, "evictions", "{entry}", "Entries dropped from memory, or refused, for lack of room.", func(c cache.Counts) int64 { return c.Evictions }),
	table(Gauge, "table.entries", "{entry}", "Entries in memory.", func(c cache.Counts) int64 { return c.Entries }),
	table(Gauge, "table.memory", Bytes, "Memory held by entries.", func(c cache.Counts) int64 { return c.Bytes }),

	node(Gauge, "memory.used", Bytes, "Memory in use, with bookkeeping.", func(s Snapshot) int64 { return s.Bytes }),
	node(Gauge, "memory.limit", Bytes, "The limit on memory in use.", func(s Snapshot) int64 { return s.Budget }),
	node(Gauge, "tenants", "{tenant}", "Tenants that the node keeps state for.", func(s Snapshot) int64 { return int64(s.Tenants) }),
	node(Counter, "invalidations", "{invalidation}", "Invalidations asked of this node.", func(s Snapshot) int64 { return s.Invalidations }),
	node(Counter, "unconfirmed_invalidations", "{invalidation}", "Invalidations that returned ErrNotConfirmed.", func(s Snapshot) int64 { return s.Unconfirmed }),
	node(Gauge, "healthy", "{node}", "1 if the cache is open and no backend has a problem, else 0.", func(s Snapshot) int64 { return one(s.OK) }),

	backends("backends", "{backend}", "Redis backends in use.", func(cache.BackendHealth) int64 { return 1 }),
	backends("leases", "{backend}", "Backends on which the node holds a lease.", func(b cache.BackendHealth) int64 { return one(b.Leased) }),
	backends("subscriptions", "{backend}", "Backends whose announcements the node hears at once.", func(b cache.BackendHealth) int64 { return one(b.Subscribed) }),
	backends("open_breakers", "{breaker}", "Primaries that reads are kept away from.", func(b cache.BackendHealth) int64 { return int64(b.OpenBreakers) }),
	backends("pending_invalidations", "{tenant}", "Tenants with an invalidation that is being retried.", func(b cache.BackendHealth) int64 { return int64(b.PendingInvalidations) }),
}

// table makes a metric with a series for each table.
func table(kind Kind, name, unit, help string, value func(cache.Counts) int64) Metric {
	return Metric{kind, "tenantcache." + name, unit, help, []string{"table"}, func(s Snapshot, emit Emit) {
		for name, counts := range s.Tables {
			emit(value(counts), Text(name))
		}
	}}
}

// node makes a metric with one series.
func node(kind Kind, name, unit, help string, value func(Snapshot) int64) Metric {
	return Metric{kind, "tenantcache." + name, unit, help, nil, func(s Snapshot, emit Emit) { emit(value(s)) }}
}

// backends makes a gauge of a sum over the backends.
func backends(name, unit, help string, value func(cache.BackendHealth) int64) Metric {
	return node(Gauge, name, unit, help, func(s Snapshot) (sum int64) {
		for _, b := range s.Backends {
			sum += value(b)
		}
		return sum
	})
}

func one(is bool) int64 {
	if is {
		return 1
	}
	return 0
}
