package main

import (
	"math/rand/v2"
	"runtime"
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
	workers := make([]adminWorker, e.size(adminWorkers, 2))
	every := e.size(1000, 3)
	for g := range workers {
		w, next := &workers[g], zipf(uint64(g), len(users))
		w.node, w.users = &nodes[g%len(nodes)], users
		for range e.size(4096, 8) {
			w.order = append(w.order, &users[next()])
		}
		// Out of step, and usually for at least ten revocations between them.
		w.revokeEvery, w.offset, w.least = every, g*every/len(workers), e.count(10*every)/len(workers)
	}
	timing := e.timed(func() int {
		e.together(len(workers), func(g int) error { return workers[g].run(8 * e.time) })
		return 0
	})

	var spans []time.Duration
	var revocations, stale int
	for _, w := range workers {
		spans, revocations, stale = append(spans, w.spans...), revocations+w.revocations, stale+w.stale
	}
	if timing.ops = len(spans); c.class != library {
		e.promise(stale)
	}
	return []figure{
		timing.rate(), took("p99", quantile(spans, 0.99)), counted("Loads per 1,000", 1000*int(queries.Load())).per(timing.ops),
		counted("Revocations", revocations), counted("Stale reads", stale),
	}
}

// An adminWorker shares no counter with the others, so that the harness adds little to a request.
type adminWorker struct {
	node                       *adminNode
	users                      []adminUser
	order                      []*adminUser
	revokeEvery, offset, least int

	spans              []time.Duration
	revocations, stale int
}

func (w *adminWorker) run(length time.Duration) error {
	start := time.Now()
	var now, yielded time.Duration
	for i := 0; now < length || i < w.least; i++ {
		stale, err := w.node.serve(w.order[i%len(w.order)])
		if err != nil {
			return err
		}
		if stale {
			w.stale++
		}
		begun := now
		now = time.Since(start)
		w.spans = append(w.spans, now-begun)

		revoking := (i+w.offset)%w.revokeEvery == 0
		if revoking {
			w.revocations++
			if err := w.node.revoke(&w.users[rand.IntN(len(w.users))]); err != nil {
				return err
			}
		}
		// A server's goroutines wait for the network between requests. Ones that
		// never did would starve those that receive invalidations.
		if revoking || now-yielded > 20*time.Microsecond {
			runtime.Gosched()
			now = time.Since(start)
			yielded = now
		}
	}
	return nil
}
