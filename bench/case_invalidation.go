package main

import (
	"sync/atomic"
	"time"
)

const fleetSize = 8

// A changing source's rows all change at once, when it is advanced.
type changing struct {
	*source[int64, []role]
	changes atomic.Int64
}

func newChanging(e *env) *changing {
	e.clear()
	s := &changing{source: byID(e, roles)}
	s.row = func(tenant string, id int64) int64 { return stampOf(tenant, id) + s.changes.Load() }
	return s
}

// stale reads r on each node, and counts the values from before the last change.
func (s *changing) stale(e *env, nodes []table[int64, []role], r ref[int64]) (n int) {
	for _, t := range nodes {
		v, err := t.get(background, r.tenant, r.key)
		e.must(err)
		if s.stamp(v) != s.row(r.tenant, r.key) {
			n++
		}
	}
	return n
}

// warmFleet starts nodes that all hold list. On a new Redis the first
// invalidation waits out a lease, so it gets that over with.
func warmFleet(e *env, c contender, n int, s *changing, list []ref[int64]) []table[int64, []role] {
	nodes := fleet(e, c, n, s.source)
	e.must(nodes[0].drop(background, "nobody"))
	loadAll(e, nodes[0], list)
	for _, t := range nodes {
		t.warm(e, list)
	}
	return nodes
}

func dropTenant() benchmark {
	return benchmark{name: "drop-tenant", rounds: 3, rows: []row{{"10,000 entries, 8 nodes", enter(func(e *env, c contender) []figure {
		s, list := newChanging(e), refs(0, e.size(10_000, 8), 1)
		nodes := warmFleet(e, c, e.size(fleetSize, 2), s, list)
		s.changes.Add(1)
		timing := e.timed(func() int {
			e.must(nodes[0].drop(background, list[0].tenant))
			return 1
		})
		for i, r := range list[:min(len(list), 50)] {
			if i == 0 && c.class != library {
				e.promise(s.stale(e, nodes, r))
			}
			e.await("every node to drop the entries", func() bool { return s.stale(e, nodes, r) == 0 })
		}
		return []figure{timing.each()}
	}, ours, redisCache, doCache, aside, sturdy, clientSide, handWritten), []target{faster(100, bestLibrary)}}}}
}

// promise fails the run if a confirmed invalidation was followed by stale reads.
func (e *env) promise(stale int) {
	if stale > 0 {
		e.Fatalf("%d stale reads after an invalidation had returned", stale)
	}
}

func invalidateKeys() benchmark {
	rawDel := contender{"raw DEL", reference, rawGet.start}
	return benchmark{name: "invalidate-keys", rounds: 3, rows: []row{{"64 writers, 8 nodes", enter(func(e *env, c contender) []figure {
		s, list := newChanging(e), refs(0, e.count(5000), e.size(10, 2))
		var nodes []table[int64, []role]
		if c.name == rawDel.name { // it has no memory to warm
			nodes = fleet(e, c, e.size(fleetSize, 2), s.source)
			e.share(crowd, len(list), func(i int) error { return nodes[i%len(nodes)].reader(background, list)(i) })
		} else {
			nodes = warmFleet(e, c, e.size(fleetSize, 2), s, list)
		}
		s.changes.Add(1)
		timing := e.timed(func() int {
			return e.share(crowd, len(list), func(i int) error { return nodes[i%len(nodes)].del(background, list[i].tenant, list[i].key) })
		})
		last := list[len(list)-1]
		if c.class != library {
			e.promise(s.stale(e, nodes, last))
		}
		e.await("every node to drop the entry", func() bool { return s.stale(e, nodes, last) == 0 })
		return []figure{timing.rate(), timing.redisCPU()}
	}, ours, rawDel, redisCache, doCache, aside, sturdy, clientSide), []target{faster(0.25, named(rawDel.name))}}}}
}

var ping = entrant{name: "idle PING", trial: func(e *env) []figure {
	spans := make([]time.Duration, e.count(1000))
	for i := range spans {
		spans[i] = e.latency(func() error { return e.admin.Ping(background).Err() })
	}
	return latencies(spans)
}}

func latencies(spans []time.Duration) []figure {
	return []figure{took("Time", quantile(spans, 0.5)), took("p99", quantile(spans, 0.99))}
}

func bump() benchmark {
	b := benchmark{name: "bump", rounds: 3}
	for _, entries := range []int{10, 10_000} {
		b.rows = append(b.rows, row{digits(float64(entries)) + " entries, 8 nodes", append(enter(func(e *env, c contender) []figure {
			s, list := newChanging(e), refs(0, e.size(entries, 4), 1)
			nodes := warmFleet(e, c, e.size(fleetSize, 2), s, list)
			return confirmations(e, s, nodes, list[0], func() error { return nodes[0].drop(background, list[0].tenant) })
		}, ours), ping), []target{within("Time", 20, named(ping.name))}})
	}
	return b
}

// confirmations times invalidations that cover r, one at a time. After each,
// every node must read the new row. Only the first finds every entry alive.
func confirmations(e *env, s *changing, nodes []table[int64, []role], r ref[int64], invalidate func() error) []figure {
	spans := make([]time.Duration, e.count(100))
	e.timed(func() int {
		for i := range spans {
			s.changes.Add(1)
			spans[i] = e.latency(invalidate)
			e.promise(s.stale(e, nodes, r))
		}
		return len(spans)
	})
	return append(latencies(spans), took("First", spans[0]))
}
