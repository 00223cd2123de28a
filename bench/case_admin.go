package main

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenantcache/tenantcache/internal/redistest"
)

const (
	adminWorkers = 32
	queryTime    = time.Millisecond
)

func adminRequest() benchmark {
	b := benchmark{name: "admin", rounds: 3}
	for _, link := range []struct {
		name  string
		delay time.Duration
	}{{"loopback", 0}, {"1 ms link", time.Millisecond}} {
		trial := func(e *env, c contender) []figure { return serveAdmin(e, c, link.delay) }
		targets := []target{faster(2, bestPeer), bound("no stale read", "Stale reads", 0)}
		b.rows = append(b.rows,
			row{link.name + ", shared values", enter(trial, oursShared, sturdy, handWritten), targets},
			row{link.name + ", private copies", enter(trial, ours, redisCache, doCache, aside, clientSide, autoPipelining), targets})
	}
	return b
}

// An adminUser's rows have the stamp ref.stamp + written.
type adminUser struct {
	ref[int64]
	writing sync.Mutex
	written atomic.Int64
	revoked atomic.Int64 // the last write whose invalidation has returned
}

type adminNode struct {
	roles          table[int64, []role]
	menus          table[int64, menu]
	config, labels table[int64, dict]
}

// serve is one request. It reports whether it saw what had been revoked before it began.
func (n *adminNode) serve(u *adminUser) (stale bool, err error) {
	oldest := u.revoked.Load()
	r, err := n.roles.get(background, u.tenant, u.key)
	if err != nil {
		return false, err
	}
	m, err := n.menus.get(background, u.tenant, u.key)
	if err != nil {
		return false, err
	}
	for _, age := range [...]int64{roles.stamp(r) - u.stamp, menus.stamp(m) - u.stamp} {
		if age < 0 || age > u.written.Load() {
			return false, errWrongValue
		}
		stale = stale || age < oldest
	}
	for key, t := range [...]*table[int64, dict]{&n.config, &n.labels, &n.labels} {
		d, err := t.get(background, u.tenant, int64(key))
		if err != nil {
			return false, err
		}
		if d.ID != stampOf(u.tenant, int64(key)) {
			return false, errWrongValue
		}
	}
	return stale, nil
}

func (n *adminNode) revoke(u *adminUser) error {
	u.writing.Lock()
	defer u.writing.Unlock()
	written := u.written.Add(1)
	var both errgroup.Group
	both.Go(func() error { return n.roles.del(background, u.tenant, u.key) })
	both.Go(func() error { return n.menus.del(background, u.tenant, u.key) })
	err := both.Wait()
	u.revoked.Store(written)
	return err
}

func serveAdmin(e *env, c contender, delay time.Duration) []figure {
	e.clear()
	s := setup{concurrent: true, peers: true}
	if delay > 0 {
		link := redistest.NewProxy(e, e.server.Addr)
		link.Delay(delay / 2)
		s.addr = link.Addr
	}
	list := refs(0, e.size(200, 2), e.size(10, 2))
	users, byStamp := make([]adminUser, len(list)), make(map[int64]*adminUser)
	for i, r := range list {
		users[i].ref, byStamp[r.stamp] = r, &users[i]
	}
	var queries atomic.Int64
	query := func(tenant string, key int64) int64 {
		queries.Add(1)
		stamp := stampOf(tenant, key)
		if u := byStamp[stamp]; u != nil {
			stamp += u.written.Load()
		}
		time.Sleep(queryTime)
		return stamp
	}
	roleRows, menuRows, config, labels := byID(e, roles), byID(e, menus), byID(e, dicts), byID(e, dicts)
	roleRows.row, menuRows.row, config.row, labels.row = query, query, query, query
	config.table, config.version, labels.version = "config", "ConfigVersion", "DictVersion"

	nodes := make([]adminNode, e.size(4, 2))
	for i := range nodes {
		n := e.start(c, s)
		nodes[i] = adminNode{open(e, n, roleRows), open(e, n, menuRows), open(e, n, config), open(e, n, labels)}
	}
	e.must(nodes[0].revoke(&users[0])) // on a new Redis, this waits out a lease
	for i := range 2 * len(nodes) {
		e.share(crowd, len(users), func(u int) error {
			_, err := nodes[i%len(nodes)].serve(&users[u])
			return err
		})
	}

	queries.Store(0)
	var requests, revocations, stale atomic.Int64
	spans := make([][]time.Duration, e.size(adminWorkers, 2))
	every := int64(e.size(1000, 3))
	timing := e.timed(func() int {
		deadline := time.Now().Add(8 * e.time)
		e.together(len(spans), func(g int) error {
			n, next := &nodes[g%len(nodes)], zipf(uint64(g), len(users))
			for {
				u, begun := &users[next()], time.Now()
				if begun.After(deadline) && requests.Load() > 2*every {
					return nil
				}
				old, err := n.serve(u)
				spans[g] = append(spans[g], time.Since(begun))
				if old {
					stale.Add(1)
				}
				if requests.Add(1)%every == 0 && err == nil {
					revocations.Add(1)
					err = n.revoke(&users[rand.IntN(len(users))])
				}
				if err != nil {
					return err
				}
				runtime.Gosched() // as a server does between requests
			}
		})
		return int(requests.Load())
	})
	if c.class == reference {
		e.promise(int(stale.Load()))
	}
	return []figure{
		timing.rate(), took("p99", quantile(slices.Concat(spans...), 0.99)),
		counted("Loads per 1,000", 1000*int(queries.Load())).per(timing.ops),
		counted("Revocations", int(revocations.Load())), counted("Stale reads", int(stale.Load())),
	}
}
