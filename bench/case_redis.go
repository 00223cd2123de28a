package main

import "slices"

const (
	crowd     = 64 // goroutines
	batchSize = 100
)

var everyPeer = []contender{redisCache, doCache, aside, sturdy, clientSide, autoPipelining, handWritten}

func redisHit() benchmark {
	return benchmark{name: "redis-hit", rows: slices.Concat(crowdRows(roles), crowdRows(menus))}
}

func crowdRows[V any](s shape[V]) (rows []row) {
	stock := []contender{redisCache.stock(), doCache.stock(), autoPipelining.stock()}
	for _, tenants := range []int{1, s.pick(1000, 100)} {
		rows = append(rows, row{s.name + ", " + plural(tenants, "tenant"), enter(func(e *env, c contender) []figure {
			timing, trips := redisHits(e, c, s, e.count(s.pick(15_000, 800)), e.size(tenants, min(tenants, 3)), crowd)
			return []figure{timing.rate(), timing.allocations(), trips, timing.redisCPU()}
		}, slices.Concat([]contender{ours}, everyPeer, stock, []contender{rawPipelined, crowded(false)})...),
			[]target{faster(2, bestPeer)}})
	}
	return rows
}

func redisHitAlone() benchmark {
	return benchmark{name: "redis-alone", rows: []row{aloneRow(roles), aloneRow(menus)}}
}

func aloneRow[V any](s shape[V]) row {
	return row{s.name, enter(func(e *env, c contender) []figure {
		timing, trips := redisHits(e, c, s, e.count(s.pick(1500, 300)), 1, 1)
		return []figure{timing.each(), timing.allocations(), trips}
	}, slices.Concat([]contender{ours, rawGet}, everyPeer)...), []target{within("Time", 1.2, named(rawGet.name)), oneRoundTrip}}
}

func redisHits[V any](e *env, c contender, s shape[V], n, tenants, goroutines int) (timing, figure) {
	t, list := coldNode(e, c, s, n, tenants, goroutines)
	return fromRedis(e, t, list, func() int { return e.share(goroutines, n, t.reader(background, list)) })
}

// coldNode returns a new node, and n entries that Redis has and the node has
// not. It has read others, so it has its connections and knows each tenant.
func coldNode[V any](e *env, c contender, s shape[V], n, tenants, goroutines int) (table[int64, V], []ref[int64]) {
	early := max(tenants, e.size(2*goroutines, 2))
	list := refs(0, early+n, tenants)
	if e.first {
		filler := open(e, e.start(c, setup{concurrent: true, remote: true}), byID(e, s))
		loadAll(e, filler, list)
	}
	t := open(e, e.start(c, setup{concurrent: goroutines > 1, remote: true}), byID(e, s))
	e.share(goroutines, early, t.reader(background, list))
	return t, list[early:]
}

// loadAll reads list with a crowd, and returns once Redis has all that was
// loaded: a contender may write in the background.
func loadAll[V any](e *env, t table[int64, V], list []ref[int64]) int {
	written := func() int { return e.stat("expired_keys") + e.keysInRedis() }
	before := written() - t.source.loaded()
	e.share(crowd, len(list), t.reader(background, list))
	e.await("Redis to hold what was loaded", func() bool { return written() >= before+t.source.loaded() })
	return len(list)
}

// fromRedis times work, which must read each of list from Redis, and counts
// round trips as the times that Redis read from a socket.
func fromRedis[V any](e *env, t table[int64, V], list []ref[int64], work func() int) (timing, figure) {
	fetched, hits, reads := t.fetched(), e.stat("keyspace_hits"), e.stat("total_reads_processed")
	timing := e.timed(work)
	reads = e.stat("total_reads_processed") - reads - 3 // for this and timed's own questions
	fetched, hits = t.fetched()-fetched, e.stat("keyspace_hits")-hits
	e.expect(t.source.loaded() == 0 && min(fetched, hits) >= len(list),
		"%d Redis hits made %d loads; the contender counts %d hits, and Redis %d", len(list), t.source.loaded(), fetched, hits)
	e.must(t.verify(list[0]))
	return timing, counted("Round trips", reads).per(timing.ops)
}

func miss() benchmark {
	return benchmark{name: "miss", rounds: 3, rows: slices.Concat(missRows(roles), missRows(menus))}
}

func missRows[V any](s shape[V]) (rows []row) {
	eitherAside := rivals{aside.name, named(aside.name, aside.stock().name).match}
	for _, tenants := range []int{1, s.pick(1000, 100)} {
		rows = append(rows, row{s.name + ", " + plural(tenants, "tenant"), enter(func(e *env, c contender) []figure {
			e.clear()
			tenants := e.size(tenants, min(tenants, 3))
			early := max(tenants, e.size(2*crowd, 2))
			list := refs(0, early+e.count(s.pick(8000, 600)), tenants)
			t := open(e, e.start(c, setup{concurrent: true, remote: true}), byID(e, s))
			loadAll(e, t, list[:early])
			timing := e.timed(func() int { return loadAll(e, t, list[early:]) })
			// Another node must find the last one without loading it.
			e.must(open(e, e.start(c, setup{remote: true}), t.source).verify(list[len(list)-1]))
			e.expect(t.source.loaded() == len(list), "%d misses made %d loads", len(list), t.source.loaded())
			return []figure{timing.rate(), timing.allocations(), timing.redisCPU()}
		}, slices.Concat([]contender{ours}, everyPeer, []contender{aside.stock()})...), []target{faster(2, eitherAside)}})
	}
	return rows
}

func batch() benchmark {
	return benchmark{name: "batch", rows: []row{batchRow(roles), batchRow(menus)}}
}

func batchRow[V any](s shape[V]) row {
	return row{s.name, enter(func(e *env, c contender) []figure {
		size, batches := e.size(batchSize, 3), e.count(s.pick(100, 8))
		t, list := coldNode(e, c, s, size*batches, 1, 1)
		keys := keysOf(list)
		timing, trips := fromRedis(e, t, list, func() int {
			return e.share(1, batches, func(i int) error {
				found, err := t.many(background, list[0].tenant, keys[i*size:][:size])
				for _, r := range list[i*size:][:size] {
					if v, ok := found[r.key]; err == nil && (!ok || !t.undecoded && s.stamp(v) != r.stamp) {
						return errWrongValue
					}
				}
				return err
			})
		})
		return []figure{timing.each(), timing.allocations(), trips}
	}, ours, doCache, sturdy, clientSide, autoPipelining, handWritten, rawPipelined), []target{faster(2, bestLibrary), oneRoundTrip}}
}
