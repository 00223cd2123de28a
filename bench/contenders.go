package main

import (
	"context"
	"time"
)

const (
	ttl = 30 * time.Minute
	// A peer's memory, unless a case says otherwise: room for all that it reads.
	roomyEntries = 100_000
	roomyBytes   = 256 << 20
)

// A contender is a way to cache. Its node is one process's client, of a type
// that open knows.
type contender struct {
	name  string
	class class
	start func(*env, setup) node
}

type node any

// setup tells a contender what the case is like, so that it can choose its best settings.
type setup struct {
	addr       string // of Redis, if not the case's server
	concurrent bool   // many goroutines will wait for Redis at once
	remote     bool   // most values will come from Redis
	peers      bool   // other nodes will invalidate
	stock      bool   // keep the client's default way of pipelining
	entries    int    // what memory may hold, if not roomyEntries
}

// stock is c without the pipelining settings chosen for it here. Which is
// faster depends on the machine, so the cases that turn on it run both.
func (c contender) stock() contender {
	return contender{c.name + ", stock", c.class, func(e *env, s setup) node {
		s.stock = true
		return c.start(e, s)
	}}
}

// A table is a source as one node caches it.
type table[K comparable, V any] struct {
	source *source[K, V]
	get    func(ctx context.Context, tenant string, key K) (V, error)
	many   func(ctx context.Context, tenant string, keys []K) (map[K]V, error)
	del    func(ctx context.Context, tenant string, keys ...K) error
	// drop invalidates all of a tenant's entries.
	drop func(ctx context.Context, tenant string) error
	// fetched counts entries read from Redis, if the contender can tell them
	// from its other reads.
	fetched   func() int
	held      func() int // entries in memory
	undecoded bool       // get returns no value
}

// open binds a source to a node. Methods cannot have type parameters, hence the switch.
func open[K comparable, V any](e *env, n node, s *source[K, V]) (t table[K, V]) {
	switch n := n.(type) {
	case *oursNode:
		t = oursTable(e, n, s)
	case *redisCacheNode:
		t = redisCacheTable(n, s)
	case *asideNode:
		t = asideTable(n, s)
	case *sturdyNode:
		t = sturdyTable(n, s)
	case *handNode:
		t = handTable(e, n, s)
	case *store:
		t = storeTable(n, s)
	case ristrettoNode:
		t = ristrettoTable(e, n, s)
	case otterNode:
		t = otterTable(e, n, s)
	default:
		e.Fatalf("no adapter for %T", n)
	}
	t.source = s
	if t.fetched == nil {
		t.fetched = func() int { return e.stat("keyspace_hits") }
	}
	return t
}

func (e *env) start(c contender, s setup) node {
	if s.addr == "" {
		s.addr = e.server.Addr
	}
	if s.entries == 0 {
		s.entries = e.size(roomyEntries, 2000)
	}
	return c.start(e, s)
}

// fleet starts n nodes on one source.
func fleet[V any](e *env, c contender, n int, s *source[int64, V]) []table[int64, V] {
	tables := make([]table[int64, V], n)
	for i := range tables {
		tables[i] = open(e, e.start(c, setup{concurrent: true, peers: true}), s)
	}
	return tables
}

// enter makes an entrant of each contender.
func enter(trial func(*env, contender) []figure, contenders ...contender) []entrant {
	entrants := make([]entrant, len(contenders))
	for i, c := range contenders {
		entrants[i] = entrant{c.name, c.class, func(e *env) []figure { return trial(e, c) }}
	}
	return entrants
}

// warm reads list until memory answers all of it.
func (t table[K, V]) warm(e *env, list []ref[K]) {
	e.await("memory to hold every entry", func() bool {
		before := t.source.loaded() + t.fetched()
		e.share(crowd, len(list), t.reader(background, list))
		return t.source.loaded()+t.fetched() == before
	})
}
