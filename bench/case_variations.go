package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/tenantcache/tenantcache/cache"
)

type query struct {
	Entity, Filter string
	Page           int
}

type account struct {
	ID       int64
	Name     *string
	Created  time.Time
	Deleted  *time.Time
	Approver *role
}

var (
	scalars = shape[int64]{name: "scalars", build: func(stamp int64) int64 { return stamp }, stamp: func(v int64) int64 { return v }}

	accounts = shape[*account]{name: "accounts", stamp: func(v *account) int64 { return v.ID }, build: func(stamp int64) *account {
		created := time.Unix(1_700_000_000, 0)
		return &account{stamp, new("Ada"), created, new(created.Add(time.Hour)), &role{ID: 3, Name: "owner"}}
	}}

	dicts = shape[dict]{name: "dicts", stamp: func(v dict) int64 { return v.ID }, build: func(stamp int64) dict {
		labels := make(map[string]string)
		for i := range 20 {
			labels["code"+strconv.Itoa(i)] = "Label " + strconv.Itoa(i)
		}
		return dict{stamp, labels}
	}}
)

type dict struct {
	ID     int64
	Labels map[string]string
}

// variations are local hits of one goroutine, with one thing changed in each row.
func variations() benchmark {
	return benchmark{name: "variations", rounds: 3, rows: []row{
		keyRow("int key", func(id int64) int { return int(id) }, strconv.Itoa),
		keyRow("string key", func(id int64) string { return "user" + decimal(id) + "@example.com" }, func(s string) string { return s }),
		keyRow("UUID key", func(id int64) uuid.UUID { return uuid.NewSHA1(uuid.Nil, []byte(decimal(id))) }, uuid.UUID.String),
		keyRow("struct key", func(id int64) query { return query{"orders", "status=open", int(id)} },
			func(q query) string { return q.Entity + ":" + q.Filter + ":" + strconv.Itoa(q.Page) }),
		valueRow("scalar value", scalars), valueRow("map of 20 strings", dicts), valueRow("pointers and times", accounts),
		skewRow("one key", 1, uniform), skewRow("20,000 keys, Zipf", 20_000, zipf), skewRow("20,000 keys, uniform", 20_000, uniform),
		depthRow(20, false), depthRow(0, true), depthRow(20, true),
	}}
}

func sharedRow(name string, trial func(*env, contender) []figure) row {
	return row{name, enter(trial, oursShared, sturdy, bareRistretto, bareOtter), []target{faster(3, named(sturdy.name)), noAllocations}}
}

func keyRow[K comparable](name string, key func(int64) K, text func(K) string) row {
	return sharedRow(name, func(e *env, c contender) []figure {
		t := open(e, e.start(c, setup{}), newSource(e, roles, text))
		return localHits(background, e, t, refsOf(0, e.size(1000, 4), e.size(10, 2), key), uniform, 1)
	})
}

func valueRow[V any](name string, s shape[V]) row {
	return row{name + ", private copy", enter(func(e *env, c contender) []figure {
		return localHits(background, e, open(e, e.start(c, setup{}), byID(e, s)), hotRefs(e, s), uniform, 1)
	}, ours, redisCache, doCache), []target{faster(5, bestPeer)}}
}

func skewRow(name string, keys int, draw skew) row {
	return sharedRow(name, func(e *env, c contender) []figure {
		t := open(e, e.start(c, setup{concurrent: true}), byID(e, roles))
		return localHits(background, e, t, refs(0, e.size(keys, min(keys, 4)), 10), draw, 1)
	})
}

// depthRow reads with a request's context. While a loader runs anywhere in the
// process, a hit has to ask its context whether it is inside one.
func depthRow(depth int, loading bool) row {
	name := "context " + strconv.Itoa(depth) + " deep"
	if loading {
		name += ", a load running"
	}
	return sharedRow(name, func(e *env, c contender) []figure {
		type layer int
		ctx := background
		for i := range depth {
			ctx = context.WithValue(ctx, layer(i), i)
		}
		n := e.start(c, setup{})
		if n, ok := n.(*oursNode); ok && loading {
			holdLoad(e, n.Cache)
		}
		return localHits(ctx, e, open(e, n, byID(e, roles)), hotRefs(e, roles), uniform, 1)
	})
}

// holdLoad keeps one loader running until the trial ends.
func holdLoad(e *env, c *cache.Cache) {
	running, release, done := make(chan struct{}), make(chan struct{}), make(chan error)
	slow := define(e, c, cache.Spec[int, int]{
		Name: "slow", NotFoundTTL: -1,
		Load: func(context.Context, cache.Tenant, int) (int, error) {
			close(running)
			<-release
			return 0, cache.ErrNotFound
		},
	})
	go func() {
		_, err := slow.GetOrCreate(background, "elsewhere", 1)
		done <- err
	}()
	select {
	case <-running:
	case err := <-done:
		e.Fatalf("the slow load did not start: %v", err)
	}
	e.Cleanup(func() {
		close(release)
		if err := <-done; !errors.Is(err, cache.ErrNotFound) {
			e.Fatalf("the slow load ended with %v", err)
		}
	})
}
