package invalidation

import (
	"context"
	"fmt"

	"github.com/tenantcache/tenantcache/internal/batch"
	"github.com/tenantcache/tenantcache/internal/server"
	"github.com/tenantcache/tenantcache/version"
)

// Invalidate returns nil once no node can serve what c covers. After an error
// the bus keeps trying, and Pending is true for the tenant until it succeeds.
func (b *Bus) Invalidate(ctx context.Context, c version.Change) error {
	err := b.invalidate(ctx, c)
	if err != nil {
		// In this order: a read that sees the new counters also sees Pending.
		b.backlog.add(c)
		b.cfg.Apply(version.Change{Tenant: c.Tenant, All: true})
		b.cfg.Log.Warn("an invalidation failed and will be retried", "tenant", c.Tenant, "error", err)
	}
	return err
}

func (b *Bus) invalidate(ctx context.Context, c version.Change) error {
	steps, cancel := context.WithTimeoutCause(ctx, b.cfg.Timeout, batch.ErrTimeout)
	defer cancel()
	// Redis first: a node that drops its copy must not find the old one there.
	if err := b.cfg.Revoke(steps, c); err != nil {
		return fmt.Errorf("changing the keys: %w", err)
	}
	a := &announcing{change: c}
	if err := b.announcements.Do(steps, a, c.Len()); err != nil {
		return fmt.Errorf("announcing: %w", err)
	}
	select {
	case <-a.ticket.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for the other nodes: %w", ctx.Err())
	case <-b.ctx.Done():
		return batch.ErrClosed
	}
}

type announcing struct {
	change version.Change
	ticket *ticket
}

// announce makes one announcement of all the changes that have queued.
func (b *Bus) announce(ctx context.Context, queued []*announcing) error {
	var changes []byte
	for _, a := range queued {
		changes = a.change.Append(changes)
	}
	call := &server.Call{Script: announceScript, Keys: b.keys[:2], Args: []any{b.node, b.longest.Load(), b.channel, changes}}
	if b.cfg.Client.RunDurably(ctx, call); call.Err != nil {
		return call.Err
	}
	record := parseRecord(call.Reply)
	b.hear(Announcement{Mark: record.Mark, Previous: server.Number(call.Reply, 2), Origin: b.node, Changes: string(changes)})
	t := b.issue(record)
	for _, a := range queued {
		a.ticket = t
	}
	return nil
}
