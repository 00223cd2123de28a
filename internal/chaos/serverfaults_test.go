package chaos_test

import (
	"context"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/tenantcache/tenantcache/internal/redistest"
	"github.com/tenantcache/tenantcache/remote"
)

// serverFaults come one at a time. Each leaves the servers whole.
var serverFaults = map[string]func(lane){
	"flush":       func(l lane) { l.servers.do(l.servers.primary(l.anyKey()), "flushall") },
	"evict":       evict,
	"full":        full,
	"restart":     restartFromSnapshot,
	"failover":    failover,
	"switchover":  switchover,
	"move-slot":   moveSlot,
	"kill-writer": killWriter,
}

var controlKey = remote.Keyspace("").Control()

func keyOf(tenant int) string { return remote.Keyspace("").Tenant(string(tenants[tenant])).Wide() }

// anyKey returns a key in a tenant's slot, or in that of the leases.
func (l lane) anyKey() string {
	return oneOf(l, controlKey, keyOf(l.IntN(orphaned)), keyOf(l.IntN(orphaned)))
}

func number(s string) int64 {
	n, _ := strconv.ParseInt(s, 10, 64)
	return n
}

// evict deletes keys at random, of each kind that the cache has.
func evict(l lane) {
	ctx := context.Background()
	patterns := []string{"*", "*{control}", "*{control}:*", "*@version", "*Version", "*@tags"}
	for _, i := range l.Perm(len(patterns)) {
		key := l.anyKey()
		if i == 1 || i == 2 {
			key = controlKey
		}
		admin := l.servers.admins[l.servers.primary(key)]
		keys, err := admin.Keys(ctx, patterns[i]).Result()
		must(l.t, err)
		pipe := admin.Pipeline()
		for _, key := range keys[:(len(keys)+1)/2] { // they come in no order
			pipe.Del(ctx, key)
		}
		_, err = pipe.Exec(ctx)
		must(l.t, err)
		l.sleep(0, lease/4)
	}
}

// full leaves a server no memory. It then refuses writes, or evicts all it can.
func full(l lane) {
	server := l.servers.primary(l.anyKey())
	policy := oneOf(l, "noeviction", "noeviction", "allkeys-random")
	l.servers.do(server, "config", "set", "maxmemory-policy", policy, "maxmemory", 1)
	l.hold()
	l.servers.do(server, "config", "set", "maxmemory", 0)
}

func restartFromSnapshot(l lane) {
	server := l.servers.all[0]
	l.lose(server, server, func() { l.servers.do(server, "save") }, func() {
		l.sleep(0, lease)
		server.Restart()
	})
}

// failover kills a primary whose replica has fallen behind.
func failover(l lane) {
	key := l.anyKey()
	old, heir := l.servers.primary(key), l.servers.replica(key)
	l.lose(old, heir, func() { l.servers.detach(old, heir) }, func() { l.servers.replace(old, heir) })
}

// lose has old lose what it acknowledges after save, and then holds the nodes to
// promise 3. Under WaitForReplicas the checker is not told, and so excuses nothing.
func (l lane) lose(old, heir *redistest.Server, save, replace func()) {
	var hit int64
	for tenant := range tenants {
		if l.replicas == 0 && l.servers.primary(keyOf(tenant)) == old {
			hit |= 1 << tenant
		}
	}
	l.loss.tenants.Store(hit)
	l.loss.risk.Add(1)
	save()
	l.sleep(lease, 2*lease)
	old.Kill()
	l.loss.risk.Add(1)
	if hit == 0 {
		replace()
		return
	}
	l.loss.heir.Store(int64(netip.MustParseAddrPort(heir.Addr).Port()))
	loss := l.loss.number.Add(1)
	replace()

	l.calm.Lock()
	defer l.calm.Unlock()
	l.await(func() bool {
		return !slices.ContainsFunc(l.members[:], func(m *member) bool { return m.healed.Load() < loss })
	})
	// So that the next loss is no excuse for this one's writes.
	for i := range rowCount {
		row := l.row(refAt(i))
		raise(&row.durable, row.confirmed.Load())
	}
}

// switchover promotes a replica while its primary lives. A cluster loses nothing
// by that. Sentinel leaves two primaries for a while, which only
// WaitForReplicas makes safe.
func switchover(l lane) {
	if s := l.servers.sentinel; s != nil {
		old := s.Failover()
		l.hold()
		s.Rejoin(old)
		return
	}
	l.servers.cluster.Failover(l.anyKey())
}

func moveSlot(l lane) {
	move := l.servers.cluster.BeginMove(l.anyKey())
	for range 4 {
		move.Keys(1 + l.IntN(40))
		l.sleep(0, lease/2)
	}
	move.Finish()
}

// killWriter has a node die inside Update, after its commit. Two leases later
// the write is due as if its invalidation had returned.
func killWriter(l lane) {
	l.calm.Lock()
	defer l.calm.Unlock()
	l.recover()

	// A row that stays in memory for good, unless it is invalidated.
	r := ref{orphaned, oneOf(l, roles, accounts), l.IntN(idCount)}
	m := oneOf(l, l.members[:]...)
	// lure draws readers to r until each survivor has been healthy for d. One
	// that is starved, or cannot reach Redis, can heal nothing.
	lure := func(d time.Duration) {
		var until [nodeCount]int64
		for i, other := range l.members {
			until[i] = other.healthy.Load() + int64(d/reportEvery) + 1
		}
		for i, other := range l.members {
			l.await(func() bool { l.attract(r); return other == m || other.healthy.Load() >= until[i] })
		}
	}
	lure(lease / 2)
	w := write{ref: r, risk: l.loss.risk.Load(), generation: l.row(r).generation.Load() + 1}
	m.mayLeave.Store(true)
	m.doomed.Store(int32(r.index() + 1))
	m.awaitExit()
	lure(2*lease + l.pace.Slack)
	l.confirm(w)
	lure(lease / 2)
	m.start()
}
