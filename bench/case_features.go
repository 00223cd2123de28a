package main

import (
	"context"
	"errors"

	"github.com/tenantcache/tenantcache/cache"
)

func roleTags(_ int64, v []role) []string { return []string{"role:" + v[0].Name, "role:" + v[1].Name} }

func taggedHit() benchmark {
	hits := func(tagged, disturbed bool) func(*env) []figure {
		return func(e *env) []figure {
			n, s, list := e.start(oursShared, setup{}).(*oursNode), byID(e, roles), hotRefs(e, roles)
			if tagged {
				s.tags = roleTags
			}
			t := open(e, n, s)
			t.warm(e, list)
			for i := 0; disturbed && i < e.size(10, 2); i++ {
				e.must(n.InvalidateTags(background, cache.Tenant(tenantName(i)), "role:other"))
			}
			return localHits(background, e, t, list, uniform, 1)
		}
	}
	compare := func(name string, disturbed bool) row {
		return row{name, []entrant{{name: "two tags", trial: hits(true, disturbed)}, {name: "no tags", trial: hits(false, disturbed)}},
			[]target{within("Time", 1.3, named("no tags")), noAllocations}}
	}
	return benchmark{name: "tagged-hit", rows: []row{compare("no tag invalidated", false), compare("another tag invalidated", true)}}
}

func invalidateTags() benchmark {
	carriers := func(n int) entrant {
		return entrant{name: plural(n, "carrier"), trial: func(e *env) []figure {
			s, list := newChanging(e), refs(0, e.size(n, 4), 1)
			s.tags = roleTags
			nodes := warmFleet(e, ours, e.size(fleetSize, 2), s, list)
			writer := newCache(e, e.server.Addr, nil)
			return confirmations(e, s, nodes, list[0], func() error {
				return writer.InvalidateTags(background, cache.Tenant(list[0].tenant), "role:viewer")
			})
		}}
	}
	many, few := carriers(10_000), carriers(10)
	return benchmark{name: "invalidate-tags", rounds: 3, rows: []row{{"8 nodes and the writer", []entrant{many, few, ping}, []target{noGrowth("Time", few)}}}}
}

// noGrowth leaves room for noise, where the load is ten or more times that of small.
func noGrowth(figure string, small entrant) target { return within(figure, 1.5, named(small.name)) }

func bloomFilter() benchmark {
	madeUp := func(filter bool, ids int) func(*env) []figure {
		return func(e *env) []figure {
			e.clear()
			const tenant = "acme"
			rows, ids := int64(e.size(100_000, 50)), e.size(ids, 100)
			s := byID(e, scalars)
			spec := cache.Spec[int64, int64]{Name: s.table, Load: func(_ context.Context, t cache.Tenant, id int64) (int64, error) {
				if v := s.load(string(t), id); id < rows {
					return v, nil
				}
				return 0, cache.ErrNotFound
			}}
			if filter {
				spec.ListKeys = func(context.Context, cache.Tenant) (keys []int64, _ error) {
					for id := range rows {
						keys = append(keys, id)
					}
					return keys, nil
				}
			}
			c := newCache(e, e.server.Addr, nil)
			t, next := define(e, c, spec), rows
			readAbsent := func(int) error {
				next++
				if _, err := t.GetOrCreate(background, tenant, next); !errors.Is(err, cache.ErrNotFound) {
					return errors.Join(errWrongValue, err)
				}
				return nil
			}
			filtered := func() int { return int(c.Stats().Tables[s.table].Filtered) }
			e.await("the filter", func() bool {
				e.must(readAbsent(0))
				return !filter || filtered() > 0
			})

			stopped, loads, reads := filtered(), s.loaded(), e.stat("total_reads_processed")
			timing := e.timed(func() int { return e.share(1, ids, readAbsent) })
			stopped, loads, reads = filtered()-stopped, s.loaded()-loads, e.stat("total_reads_processed")-reads
			e.expect(stopped+loads == ids, "of %d ids the filter stopped %d and the loader got %d", ids, stopped, loads)
			e.expect(reads <= 5*loads+100, "%d round trips are too many for the %d ids that got past the filter", reads, loads)
			for id := int64(0); id < rows; id += rows / 50 {
				if v, err := t.GetOrCreate(background, tenant, id); err != nil || v != stampOf(tenant, id) {
					e.Fatalf("real row %d: %d, %v", id, v, err)
				}
			}
			return []figure{timing.each(), figure{"Stopped", percent, 100 * float64(stopped)}.per(ids),
				counted("Ids", ids), counted("Loads", loads), counted("Round trips", reads)}
		}
	}
	return benchmark{name: "bloom", rounds: 3, rows: []row{{"made-up ids, 100,000 real ones", []entrant{
		{name: "with ListKeys", trial: madeUp(true, 1_000_000)}, {name: "without", trial: madeUp(false, 2000)},
	}, []target{bound("99% reach neither Redis nor the loader", "Stopped", 99)}}}}
}
