package main

import (
	"fmt"
	"math/rand/v2"
)

// hitRate compares admission and eviction alone: one goroutine, no Redis, and
// the same number of entries for each contender.
func hitRate() benchmark {
	return benchmark{name: "hit-rate", rounds: 3, rows: []row{
		hitRateRow("Zipf", false, false), hitRateRow("Zipf with scans", true, false), hitRateRow("Zipf with bumps", false, true),
	}}
}

func hitRateRow(name string, scans, bumps bool) row {
	const tenants = 20
	var budget, capacity int
	return row{name, enter(func(e *env, c contender) []figure {
		if capacity == 0 {
			budget = e.size(8<<20, 1<<20)
			capacity = e.size(capacityOf(e, budget), 20)
		}
		if c.name == oursShared.name {
			c = oursWith(c.name, true, singleProcess(budget))
		}
		t := open(e, e.start(c, setup{entries: capacity}), byID(e, roles))

		list := refs(0, 10*capacity, tenants)
		keys := keysOf(refs(0, len(list)/tenants+1, 1)) // those of any one tenant
		rand.New(rand.NewPCG(1, 1)).Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
		read, next := t.reader(background, list), zipf(1, len(list))

		// The first two of eight periods only warm the cache.
		const periods, warming = 8, 2
		period, loads, held := 3*capacity, 0, 0
		for p := range periods {
			before := t.source.loaded()
			for i := range period {
				e.must(read(next()))
				if every := period / 5; bumps && i%every == 0 {
					tenant := tenantName((p*5 + i/every) % tenants)
					if t.drop != nil {
						e.must(t.drop(background, tenant))
					} else {
						e.must(t.del(background, tenant, keys...))
					}
				}
			}
			if p >= warming {
				loads += t.source.loaded() - before
				held += t.held()
			}
			if scans && p%2 == 0 {
				e.share(1, capacity, t.reader(background, refs(len(list)+p*capacity, capacity, tenants)))
			}
		}
		held /= periods - warming
		e.expect(e.tiny || held <= capacity*105/100, "memory held %d entries, and was to hold %d", held, capacity)
		return []figure{{"Hit rate", percent, 100 - 100*float64(loads)/float64(period*(periods-warming))}, counted("Entries held", held)}
	}, oursShared, bareOtter, bareRistretto), []target{{"within 2 points of otter", "", named(bareOtter.name), func(own, rival figure) (string, bool) {
		return fmt.Sprintf("%+.1f points on", own.value-rival.value), own.value >= rival.value-2
	}}}}
}

// capacityOf returns how many roles tenantcache holds within a budget of bytes.
func capacityOf(e *env, budget int) int {
	t := open(e, e.start(oursWith("", true, singleProcess(budget)), setup{}), byID(e, roles))
	list := refs(0, e.size(budget/200, 20), 20) // no entry is as small as that
	e.share(1, len(list), t.reader(background, list))
	// ristretto evicts in the background.
	last := -1
	e.await("evictions to end", func() bool {
		before := last
		last = t.held()
		return last == before
	})
	return last
}
