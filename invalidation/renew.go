package invalidation

import (
	"context"
	"slices"
	"sync"

	"github.com/tenantcache/tenantcache/internal/batch"
	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/internal/server"
	"github.com/tenantcache/tenantcache/internal/wait"
	"github.com/tenantcache/tenantcache/version"
)

// What a visit does with the node's lease.
const (
	hold    = "hold"
	release = "release"
	none    = "none"
)

// renewals is the only goroutine that renews, so replies are seen in order.
func (b *Bus) renewals() {
	started, served := sync.OnceFunc(func() { close(b.started) }), sync.OnceFunc(func() { close(b.served) })
	// Subscribe first, or announcements made in between would be heard late.
	wait.For(b.ctx, b.sub.tried, b.patience())
	for b.ctx.Err() == nil {
		begun, serving := mono.Now(), b.serving.Load()
		b.renew(serving)
		started()
		if serving {
			served()
			wait.For(b.ctx, nil, b.cfg.Lease/400) // so that a run of gaps cannot make this spin
		}
		wait.For(b.ctx, b.kick, begun+b.cfg.Lease/4-mono.Now())
	}
	// Should this fail, the lease runs out by itself.
	_, _ = b.visit(context.Background(), release, Mark{}, false)
}

func (b *Bus) renew(serving bool) {
	b.mu.Lock()
	from, mode := b.applied, none
	if serving && !b.closed {
		mode = hold
	}
	b.mu.Unlock()

	waiting := b.tickets.open()
	sentAt := mono.Now()
	reply, err := b.visit(b.ctx, mode, from, len(waiting) > 0)
	if b.ctx.Err() != nil {
		return
	}

	b.mu.Lock()
	b.failure = err
	if err != nil {
		b.mu.Unlock()
		b.cfg.Log.Warn("cannot renew the lease; without one, reads skip memory", "error", err)
		return
	}
	record := parseRecord(reply)
	b.longest.Store(max(b.cfg.Lease, record.Longest).Microseconds())
	b.hidden = server.Text(reply, 4) == ""
	b.catchUp(from, record.Mark, server.List(reply, 2))
	if mode == hold && !b.closed {
		// Counted from before the request, and less a margin for clock rates, so
		// that it ends before the lease that Redis shows to others.
		b.lease.Set(sentAt + b.cfg.Lease - b.cfg.Lease/20)
	}
	b.mu.Unlock()

	b.tickets.review(waiting, record)
	if from.Epoch != "" && from.Epoch != record.Epoch {
		b.sub.drop() // it may still be on the old primary
	} else {
		b.sub.expectBeat(2 * b.patience())
	}
	b.carryOut(server.List(reply, 3), record.now)
}

func (b *Bus) visit(ctx context.Context, mode string, from Mark, withLeases bool) ([]any, error) {
	open, finished := b.intents.snapshot()
	call := &server.Call{Script: renewScript, Keys: b.keys, Args: []any{
		b.node, b.cfg.Lease.Microseconds(), b.longest.Load(), mode, from.Epoch, from.Position,
		b.name, b.inbox(b.node), withLeases, len(open),
	}}
	for _, intent := range append(open, finished...) {
		call.Args = append(call.Args, intent)
	}
	reply, err := b.call(ctx, call)
	if err == nil {
		b.intents.forget(len(finished))
	}
	return reply, err
}

func (b *Bus) call(ctx context.Context, call *server.Call) ([]any, error) {
	if err := b.visits.Do(ctx, call, batch.Full); err != nil {
		return nil, err
	}
	return call.Reply, call.Err
}

// catchUp brings the node to head, from the log if it can. from is where the
// node was when it asked. The caller holds mu.
func (b *Bus) catchUp(from, head Mark, missed []any) {
	for i := range missed {
		if a, err := ParseAnnouncement(server.Text(missed, i)); err == nil {
			b.apply(a)
		}
	}
	if !head.covers(from) || !b.applied.covers(head) {
		b.cfg.Reset()
		b.applied = head
		b.tickets.ack(b.node, head)
		wait.Signal(b.kick) // so that the record shows it to those who wait
	}
}

// hear is apply for an announcement that did not come from the log.
func (b *Bus) hear(a Announcement) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.apply(a)
}

// apply applies a if it is the next one, and reports false on a gap. The
// caller holds mu.
func (b *Bus) apply(a Announcement) bool {
	if b.applied.covers(a.Mark) {
		return true
	}
	if b.applied != (Mark{Epoch: a.Epoch, Position: a.Previous}) {
		return false
	}
	changes, err := version.Parse(a.Changes)
	if err != nil {
		b.cfg.Log.Warn("dropping all local entries for an announcement of an unknown kind", "error", err)
		b.cfg.Reset()
	}
	for _, c := range changes {
		b.cfg.Apply(c)
	}
	b.applied = a.Mark
	b.tickets.ack(b.node, a.Mark)
	if a.Origin != b.node && b.serving.Load() {
		b.acks.Post(a.Origin)
	}
	return true
}

// acknowledge tells origins how far this node has come.
func (b *Bus) acknowledge(ctx context.Context, origins []string) error {
	b.mu.Lock()
	ack := formatAck(b.node, b.applied)
	b.mu.Unlock()
	slices.Sort(origins)
	pipe := b.cfg.Client.Redis().Pipeline()
	for _, origin := range slices.Compact(origins) {
		// Routed by the channel, on a cluster it goes to the subscribers' own shard.
		pipe.Publish(ctx, b.inbox(origin), ack).SetFirstKeyPos(1)
	}
	_, err := pipe.Exec(ctx)
	return err
}

func (b *Bus) inbox(node string) string { return b.channel + ":" + node }

// Leases returns the control record with its leases.
func (b *Bus) Leases(ctx context.Context) (Record, error) {
	reply, err := b.call(ctx, &server.Call{Script: leasesScript, Keys: b.keys[:1]})
	return parseRecord(reply), err
}
