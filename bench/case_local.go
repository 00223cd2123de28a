package main

import (
	"context"
	"fmt"
	"math/rand/v2"
)

func localShared() benchmark {
	contenders := []contender{oursShared, sturdy, handWritten, bareRistretto, bareOtter}
	targets := []target{faster(3, named(sturdy.name)), faster(1, named(bareRistretto.name, bareOtter.name)), noAllocations}
	return benchmark{name: "local-shared", rows: append(
		localRows(roles, append(contenders, crowded(true)), targets...), localRows(menus, contenders, targets...)...)}
}

func localPrivate() benchmark {
	contenders := []contender{ours, redisCache, doCache, aside, clientSide}
	return benchmark{name: "local-private", rows: append(
		localRows(roles, contenders, faster(5, bestPeer)), localRows(menus, contenders, faster(8, bestPeer))...)}
}

func localRows[V any](s shape[V], contenders []contender, targets ...target) (rows []row) {
	for _, goroutines := range []int{1, 2} {
		rows = append(rows, row{s.name + ", " + plural(goroutines, "goroutine"), enter(func(e *env, c contender) []figure {
			return localHits(background, e, open(e, e.start(c, setup{}), byID(e, s)), hotRefs(e, s), uniform, goroutines)
		}, contenders...), targets})
	}
	return rows
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%s %ss", digits(float64(n)), noun)
}

func hotRefs[V any](e *env, s shape[V]) []ref[int64] {
	return refs(0, e.size(s.pick(1000, 100), 4), e.size(10, 2))
}

// A skew returns a seeded source of numbers below n.
type skew func(seed uint64, n int) func() int

func uniform(seed uint64, n int) func() int {
	random := rand.New(rand.NewPCG(seed, 1))
	return func() int { return random.IntN(n) }
}

func zipf(seed uint64, n int) func() int {
	z := rand.NewZipf(rand.New(rand.NewPCG(seed, 1)), 1.01, 1, uint64(n-1))
	return func() int { return int(z.Uint64()) }
}

// localHits times reads of list, in an order drawn beforehand, once memory holds it.
func localHits[K comparable, V any](ctx context.Context, e *env, t table[K, V], list []ref[K], draw skew, goroutines int) []figure {
	t.warm(e, list)
	order, next := make([]ref[K], 4*max(len(list), e.size(1000, 1))), draw(1, len(list))
	for i := range order {
		order[i] = list[next()]
	}
	loads, fetched := t.source.loaded(), t.fetched()
	timing := e.spin(goroutines, len(order), t.reader(ctx, order))
	loads, fetched = t.source.loaded()-loads, t.fetched()-fetched
	e.expect(loads+fetched == 0, "local hits made %d loads and %d reads of Redis", loads, fetched)
	e.must(t.verify(list[0]))
	return []figure{timing.each(), timing.allocations()}
}
