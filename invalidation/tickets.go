package invalidation

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/internal/wait"
)

// forgotten stands for the holders that an earlier control record knew. They
// cannot acknowledge, only run out.
const forgotten = ""

// A ticket is the wait for one announcement.
type ticket struct {
	mark    Mark
	born    mono.Time            // of its epoch, no earlier than it really was
	holders map[string]mono.Time // those yet to confirm, and when their leases end
	timer   *time.Timer
	done    chan struct{}
}

// tickets are this node's announcements that are not yet confirmed.
type tickets struct {
	mu      sync.Mutex
	waiting []*ticket
	acked   map[string]Mark // an acknowledgement can overtake the announcer's own reply
}

// issue begins the wait for the announcement that returned record.
func (b *Bus) issue(record Record) *ticket {
	t := &ticket{mark: record.Mark, holders: make(map[string]mono.Time), done: make(chan struct{})}
	now := mono.Now()
	t.born = now - record.Age
	if ends := t.born + max(record.Longest, micros(b.longest.Load())); ends > now {
		t.holders[forgotten] = ends
	}

	ts := &b.tickets
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, h := range record.Holders {
		if !ts.acked[h.Node].covers(t.mark) {
			t.holders[h.Node] = now + h.Left
		}
	}
	if len(ts.acked) > 2*len(record.Holders)+16 {
		maps.DeleteFunc(ts.acked, func(node string, _ Mark) bool { return record.holder(node) == nil })
	}
	if len(t.holders) == 0 {
		close(t.done)
		return t
	}
	t.timer = time.AfterFunc(b.untilNextLook(t, now), func() { b.look(t) })
	ts.waiting = append(ts.waiting, t)
	return t
}

// look ends the wait for leases that have run out. It also asks for the
// record, which shows who has left, and who has caught up unheard.
func (b *Bus) look(t *ticket) {
	ts := &b.tickets
	ts.mu.Lock()
	defer ts.mu.Unlock()
	now := mono.Now()
	maps.DeleteFunc(t.holders, func(_ string, ends mono.Time) bool { return ends <= now })
	ts.finish()
	if len(t.holders) == 0 || b.ctx.Err() != nil {
		return
	}
	if t == ts.waiting[0] {
		wait.Signal(b.kick)
	}
	t.timer.Reset(b.untilNextLook(t, now))
}

func (b *Bus) untilNextLook(t *ticket, now mono.Time) time.Duration {
	var last mono.Time
	for _, ends := range t.holders {
		last = max(last, ends)
	}
	return min(last-now, b.cfg.Lease/20)
}

// ack notes that node has applied everything up to mark.
func (ts *tickets) ack(node string, mark Mark) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if node == forgotten || ts.acked[node].covers(mark) {
		return
	}
	ts.acked[node] = mark
	for _, t := range ts.waiting {
		if mark.covers(t.mark) {
			delete(t.holders, node)
		}
	}
	ts.finish()
}

func (ts *tickets) open() []*ticket {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return slices.Clone(ts.waiting)
}

// review updates tickets from a record that was read after they were issued.
func (ts *tickets) review(earlier []*ticket, record Record) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, t := range earlier {
		if !record.covers(t.mark) {
			continue // this record may have forgotten leases
		}
		for node, ends := range t.holders {
			if node == forgotten {
				// A node may since have reported a longer lease.
				t.holders[node] = max(ends, t.born+record.Longest)
			} else if h := record.holder(node); h == nil || h.Applied >= t.mark.Position {
				delete(t.holders, node)
			}
		}
	}
	ts.finish()
}

// finish releases the tickets that wait for nobody. The caller holds mu.
func (ts *tickets) finish() {
	ts.waiting = slices.DeleteFunc(ts.waiting, func(t *ticket) bool {
		if len(t.holders) > 0 {
			return false
		}
		t.timer.Stop()
		close(t.done)
		return true
	})
}

func (r *Record) holder(node string) *Holder {
	if i := slices.IndexFunc(r.Holders, func(h Holder) bool { return h.Node == node }); i >= 0 {
		return &r.Holders[i]
	}
	return nil
}
