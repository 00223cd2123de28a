package main

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

func silentRedis() benchmark {
	return benchmark{name: "silent", rounds: 3, rows: []row{{"1,000 misses, one after another", enter(func(e *env, c contender) []figure {
		link := redistest.NewProxy(e, e.server.Addr)
		e.clear()
		t, list := open(e, e.start(c, setup{addr: link.Addr}), byID(e, roles)), refs(0, e.size(1001, 2), 10)
		e.must(t.verify(list[0]))
		link.Silence()
		timing := e.timed(func() int { return e.share(1, len(list)-1, t.reader(background, list[1:])) })
		link.Cut() // or closing would wait for the silent connections
		e.expect(t.source.loaded() == len(list), "%d misses made %d loads", len(list), t.source.loaded())
		return []figure{took("Time", timing.elapsed)}
	}, ours), []target{bound("under 3 s in all", "Time", float64(3*time.Second))}}}}
}

// beside runs work while goroutines repeat chore.
func (e *env) beside(goroutines int, chore func() error, work func()) {
	var done atomic.Bool
	var chores errgroup.Group
	for range goroutines {
		chores.Go(func() error {
			for {
				if err := chore(); err != nil || done.Load() {
					return err
				}
			}
		})
	}
	work()
	done.Store(true)
	e.must(chores.Wait())
}

func noisyTenant() benchmark {
	flood := entrant{name: "beside a flood", trial: func(e *env) []figure { return quietTenants(e, e.size(256, 4)) }}
	calm := entrant{name: "alone", trial: func(e *env) []figure { return quietTenants(e, 0) }}
	keep := target{"95% of the hit rate kept", "", named(calm.name), func(own, rival figure) (string, bool) {
		return figure{unit: percent, value: 100 * own.lead(rival)}.String() + " of that", own.lead(rival) >= 0.95
	}}
	return benchmark{name: "noisy", rounds: 3, rows: []row{{"8 quiet tenants", []entrant{flood, calm}, []target{keep, within("p99", 2, named(calm.name))}}}}
}

// quietTenants measures tenants that read their 400 keys, and a new one in 50
// reads, so that their p99 is a load's and shows any wait for a turn.
func quietTenants(e *env, flooders int) []figure {
	const slowQuery = 5 * time.Millisecond
	type page struct {
		ID   int64
		Text string
	}
	e.clear()
	s := byID(e, shape[page]{
		name: "pages", stamp: func(v page) int64 { return v.ID },
		build: func(stamp int64) page { return page{stamp, strings.Repeat("text", 500)} },
	})
	s.row = func(tenant string, id int64) int64 {
		time.Sleep(slowQuery)
		return stampOf(tenant, id)
	}
	n := e.start(oursWith("", true, func(cfg *cache.Config) { cfg.LocalBytes = 16 << 20 }), setup{}).(*oursNode)
	const quiet = 8
	t, list := open(e, n, s), refs(0, quiet*e.size(400, 1), quiet)
	t.warm(e, list)
	readNew := func(tenant string) error {
		id := rand.Int64()
		return t.reader(background, []ref[int64]{{tenant, id, stampOf(tenant, id)}})(0)
	}
	counts := func() (hits, flooded int) {
		for i := range quiet {
			hits += int(n.TenantStats(cache.Tenant(tenantName(i))).MemoryHits)
		}
		return hits, int(n.TenantStats("noisy").Loads)
	}

	var figures []figure
	e.beside(flooders, func() error { return readNew("noisy") }, func() {
		if flooders > 0 && !e.tiny {
			e.await("the flood to fill memory", func() bool { return n.Stats().Tables[s.table].Evictions > int64(len(list)) })
		}
		hitsBefore, floodedBefore := counts()
		spans, read := make([][]time.Duration, quiet), t.reader(background, list)
		timing := e.timed(func() int {
			reads := e.count(1000)
			e.together(quiet, func(g int) (err error) {
				next := uniform(uint64(g), len(list)/quiet)
				for i := 0; i < reads && err == nil; i++ {
					begun := time.Now()
					if i%50 == 49 {
						err = readNew(tenantName(g))
					} else {
						err = read(next()*quiet + g)
					}
					spans[g] = append(spans[g], time.Since(begun))
					time.Sleep(time.Millisecond)
				}
				return err
			})
			return quiet * reads
		})
		hits, flooded := counts()
		figures = []figure{
			figure{"Hit rate", percent, 100 * float64(hits-hitsBefore)}.per(timing.ops), took("p99", quantile(slices.Concat(spans...), 0.99)),
			{"Flood's loads", perSecond, float64(flooded-floodedBefore) / timing.elapsed.Seconds()},
		}
	})
	return figures
}

func purge() benchmark {
	const populate = `for i = ARGV[1], ARGV[2] - 1 do redis.call('SET', 'tenant:{acme}:@raw:' .. i, 'x') end return 0`
	return benchmark{name: "purge", rounds: 1, rows: []row{{name: "1 million keys", entrants: []entrant{{name: ours.name, trial: func(e *env) []figure {
		c, keys, step := newCache(e, e.server.Addr, nil), e.size(1_000_000, 100), e.size(50_000, 100)
		e.must(c.InvalidateTenant(background, "acme")) // on a new Redis, this waits out a lease
		for i := 0; i < keys; i += step {
			e.must(e.admin.Eval(background, populate, nil, i, i+step).Err())
		}
		var pings []time.Duration
		var timing timing
		var removed int
		e.beside(1, func() error {
			time.Sleep(time.Millisecond)
			begun := time.Now()
			err := e.admin.Ping(background).Err()
			pings = append(pings, time.Since(begun))
			return err
		}, func() {
			timing = e.timed(func() int {
				e.must(c.Purge(background, "acme", func(p cache.PurgeProgress) { removed = p.Removed }))
				return 1
			})
		})
		e.must(scan(background, e.admin, "tenant:{acme}:@raw:*", func(left []string) error {
			e.Fatalf("Purge left %s", left[0])
			return nil
		}))
		e.expect(removed >= keys, "Purge reported %d of %d keys", removed, keys)
		return []figure{timing.each(), took("Median PING", quantile(pings, 0.5)), took("p99 PING", quantile(pings, 0.99)), took("Worst PING", slices.Max(pings))}
	}}}}}}
}
