package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/cache"
)

// A checker judges one node's reads.
type checker struct {
	*board
	me *status
	// own holds this node's writes whose invalidation has returned, even with an
	// error: the node that was told of the error must not serve the old value.
	own     [rowCount]atomic.Int64
	violate func(string)
}

// A due is what a read is owed. It is taken before the read starts.
type due struct {
	ref
	confirmed, durable int64
	losses             int64 // how many there had been
	inWindow           bool  // the last one may still excuse the read
}

func (c *checker) due(r ref) due {
	row, losses := c.row(r), c.loss.number.Load()
	return due{
		ref: r, losses: losses, inWindow: c.me.healed.Load() < losses && c.loss.hits(r.tenant),
		durable: row.durable.Load(), confirmed: max(row.confirmed.Load(), c.own[r.index()].Load()),
	}
}

// check judges what a read returned. how names the read.
func (c *checker) check(d due, how string, got value, err error) {
	latest := c.row(d.ref).generation.Load()
	switch {
	case errors.Is(err, errDatabase):
		c.counts[failedLoads].Add(1)
		return
	case errors.Is(err, cache.ErrNotFound):
		c.counts[absentReads].Add(1)
		got.Generation, how = d.lastAbsent(latest), how+" (not found)"
	case err != nil:
		c.violate(fmt.Sprintf("failed read: %s of %v: %v", how, d.ref, err))
		return
	case got.Tenant != tenants[d.tenant]:
		c.violate(fmt.Sprintf("cross-tenant read: %s of %v got a value of %q", how, d.ref, got.Tenant))
	case got.Source != d.source || got.ID != d.id || got.Generation > latest:
		c.violate(fmt.Sprintf("wrong value: %s of %v got %v, generation %d of %d",
			how, d.ref, ref{d.tenant, got.Source, got.ID}, got.Generation, latest))
	}
	c.counts[reads].Add(1)
	switch {
	case got.Generation >= d.confirmed:
	case got.Generation >= d.durable && (d.inWindow || c.loss.number.Load() > d.losses && c.loss.hits(d.tenant)):
		c.counts[excusedReads].Add(1)
	default:
		c.violate(fmt.Sprintf("stale read: %s of %v got generation %d; %d was invalidated before it began (%d durably)",
			how, d.ref, got.Generation, d.confirmed, d.durable))
	}
}

// A write is a commit whose invalidation is still to return.
type write struct {
	ref
	generation, risk int64
}

func (b *board) commit(r ref) write {
	return write{ref: r, risk: b.loss.risk.Load(), generation: b.row(r).generation.Add(1)}
}

// confirm makes w due to every read that starts from now on.
func (b *board) confirm(w write) {
	row := b.row(w.ref)
	if risk := b.loss.risk.Load(); risk == w.risk && risk%2 == 0 || !b.loss.hits(w.tenant) {
		raise(&row.durable, w.generation)
	}
	raise(&row.confirmed, w.generation)
}

// A clock runs only while its process does: a gap between two readings counts
// for at most maxGap. The cache answers for its own waits, not for SIGSTOP.
type clock struct {
	mu      sync.Mutex
	last    time.Time
	elapsed time.Duration
}

const (
	tick   = 20 * time.Millisecond
	maxGap = 2 * tick
)

// now must be called every tick.
func (c *clock) now() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.elapsed += min(now.Sub(c.last), maxGap)
	c.last = now
	return c.elapsed
}

func TestCheckerVerdicts(t *testing.T) {
	t.Parallel()
	r := ref{tenant: 1, source: roles, id: 1} // absent in generation 3
	at := func(g int64) value { return value{Tenant: tenants[1], Source: roles, ID: 1, Generation: g} }
	// Generation 4 is durable, 5 is lost with the server, and 6 is unconfirmed.
	history := func(c *checker) {
		c.row(r).generation.Store(3)
		c.confirm(c.commit(r))
		c.loss.tenants.Store(1 << r.tenant)
		c.loss.risk.Add(1)
		c.confirm(c.commit(r))
		c.loss.risk.Add(1)
		c.loss.number.Add(1)
		c.commit(r)
	}
	for _, tc := range []struct {
		name    string
		then    func(*checker)
		got     value
		err     error
		verdict string
	}{
		{name: "confirmed", got: at(5)},
		{name: "unconfirmed", got: at(6)},
		{name: "lost", got: at(4), verdict: "excused"},
		{name: "older than the loss", got: at(2), verdict: "stale read"},
		{name: "lost, after the window", got: at(4), then: func(c *checker) { c.me.healed.Store(1) }, verdict: "stale read"},
		{name: "on another shard", got: at(4), then: func(c *checker) { c.loss.tenants.Store(1) }, verdict: "stale read"},
		{name: "confirmed by the heir", got: at(6), then: func(c *checker) { c.confirm(c.commit(r)) }, verdict: "stale read"},
		{name: "hidden row", err: cache.ErrNotFound, verdict: "stale read"},
		{name: "deleted row", err: cache.ErrNotFound, then: func(c *checker) { c.commit(r) }},
		{name: "never written", got: at(7), verdict: "wrong value"},
		{name: "another key", got: value{Tenant: tenants[1], ID: 2, Generation: 5}, verdict: "wrong value"},
		{name: "another tenant", got: value{Tenant: tenants[0], ID: 1, Generation: 5}, verdict: "cross-tenant read"},
		{name: "the loader's error", err: errDatabase},
		{name: "any other error", err: context.DeadlineExceeded, verdict: "failed read"},
	} {
		verdict := ""
		c := &checker{board: new(board), me: new(status), violate: func(s string) { verdict, _, _ = strings.Cut(s, ":") }}
		if history(c); tc.then != nil {
			tc.then(c)
		}
		if c.check(c.due(r), "a read", tc.got, tc.err); c.counts[excusedReads].Load() > 0 {
			verdict = "excused"
		}
		if verdict != tc.verdict {
			t.Errorf("%s: the verdict is %q, want %q", tc.name, verdict, tc.verdict)
		}
	}
}
