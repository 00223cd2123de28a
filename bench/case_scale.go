package main

import (
	"runtime"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tenantcache/tenantcache/cache"
)

// liveHeap collects twice, the second time for what pools held.
func (e *env) liveHeap() (bytes float64, collection time.Duration) {
	runtime.GC()
	begun := time.Now()
	if !e.tiny {
		runtime.GC()
	}
	collection = time.Since(begun)
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc), collection
}

// idleCommands watches Redis for a default lease, which is four renewals.
// Redis counts the commands inside scripts too.
func (e *env) idleCommands() figure {
	before, begun := e.stat("total_commands_processed"), time.Now()
	time.Sleep(time.Duration(e.size(2000, 1)) * time.Millisecond)
	return figure{"Idle commands a second", number, float64(e.stat("total_commands_processed")-before-1) / time.Since(begun).Seconds()}
}

func scaleTenants() benchmark {
	tenants := func(n int) entrant {
		return entrant{name: plural(n, "tenant"), trial: func(e *env) []figure {
			e.must(e.admin.FlushAll(background).Err()) // nothing here invalidates
			list := refs(0, e.size(n, 20), e.size(n, 20))
			before, _ := e.liveHeap()
			node := e.start(ours, setup{}).(*oursNode)
			t := open(e, node, byID(e, roles))
			timing := e.timed(func() int { return e.share(crowd, len(list), t.reader(background, list)) })
			e.expect(t.source.loaded() == len(list), "%d tenants made %d loads", len(list), t.source.loaded())
			idle := e.idleCommands()
			after, _ := e.liveHeap()
			runtime.KeepAlive(list)
			stats := node.Stats()
			e.Cleanup(func() { e.must(e.admin.FlushAllAsync(background).Err()) })
			return []figure{
				{"Heap", byteCount, after - before}, {"Heap / budget", number, (after - before) / float64(stats.Budget)},
				counted("Tenants held", stats.Tenants), idle, {"First reads", perSecond, timing.rate().value},
				figure{"Redis per tenant", byteCount, float64(e.info("Memory", "used_memory"))}.per(len(list)),
			}
		}}
	}
	small, large := tenants(100_000), tenants(1_000_000)
	return benchmark{name: "scale-tenants", rounds: 1, rows: []row{{"one entry each, 256 MiB", []entrant{large, small},
		[]target{bound("the heap within the budget", "Heap / budget", 1), noGrowth("Idle commands a second", small)}}}}
}

func scaleNodes() benchmark {
	// A hundred default budgets would test the machine's memory, not the protocol.
	lean := oursWith("", false, func(cfg *cache.Config) { cfg.LocalBytes = 4 << 20 })
	nodes := func(n int) entrant {
		return entrant{name: plural(n, "node"), trial: func(e *env) []figure {
			s, list := newChanging(e), refs(0, 4, 1)
			all := warmFleet(e, lean, e.size(n, 2), s, list)
			idle := e.idleCommands()
			return append(confirmations(e, s, all, list[0], func() error { return all[0].drop(background, list[0].tenant) }), idle)
		}}
	}
	return benchmark{name: "scale-nodes", rounds: 1, rows: []row{{name: "Bump, confirmed by all", entrants: []entrant{nodes(10), nodes(100)}}}}
}

func scaleEntries() benchmark {
	// Decoded, as from a database, so that no entry shares its strings with another.
	own := roles
	own.build = func(stamp int64) []role {
		data, _ := msgpack.Marshal(roles.build(stamp)) // a failure shows as a wrong value
		v, _ := decode[[]role](data)
		return v
	}
	b := benchmark{name: "scale-entries", rounds: 1}
	for _, entries := range []int{100_000, 1_000_000} {
		b.rows = append(b.rows, row{name: digits(float64(entries)) + " entries", entrants: enter(func(e *env, c contender) []figure {
			list := refs(0, e.size(entries, 20), 10)
			before, idle := e.liveHeap()
			t := open(e, e.start(c, setup{entries: len(list)}), byID(e, own))
			e.share(1, len(list), t.reader(background, list))
			e.expect(t.held() == len(list), "memory holds %d of %d entries", t.held(), len(list))
			after, collection := e.liveHeap()
			e.must(t.verify(list[0]))
			return []figure{figure{"Heap per entry", byteCount, after - before}.per(len(list)), took("Full collection", collection), took("Before filling", idle)}
		}, contender{oursShared.name, reference, func(e *env, s setup) node {
			return oursWith("", true, singleProcess(max(s.entries<<10, 1<<20))).start(e, s)
		}}, bareOtter, bareRistretto)})
	}
	return b
}
