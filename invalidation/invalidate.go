package invalidation

import (
	"context"
	"fmt"

	"github.com/tenantcache/tenantcache/internal/batch"
	"github.com/tenantcache/tenantcache/internal/server"
	"github.com/tenantcache/tenantcache/internal/wait"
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
	t, err := b.change(steps, c)
	if err != nil {
		return err
	}
	select {
	case <-t.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for the other nodes: %w", ctx.Err())
	case <-b.ctx.Done():
		return batch.ErrClosed
	}
}

// change changes the keys and then announces it: a node that drops its copy
// must not find the old one in Redis. On one server both usually fit into one
// round trip. If the keys' part of that fails, the announcement does no harm.
func (b *Bus) change(ctx context.Context, c version.Change) (*ticket, error) {
	revoke := func(ctx context.Context) error { return b.cfg.Store.Revoke(ctx, c) }
	if !b.cfg.Client.Sharded() {
		a := &announcing{change: c, revoke: revoke}
		if t, err := b.send(ctx, a); err != nil || a.revoke == nil {
			return t, err
		}
		revoke = a.revoke
	}
	if err := revoke(ctx); err != nil {
		return nil, fmt.Errorf("changing the keys: %w", err)
	}
	return b.send(ctx, &announcing{change: c})
}

type announcing struct {
	change version.Change
	revoke func(context.Context) error // what remains to be done to the keys, if anything
	ticket *ticket
}

func (b *Bus) send(ctx context.Context, a *announcing) (*ticket, error) {
	if err := b.announcements.Do(ctx, a, a.change.Len()); err != nil {
		return nil, fmt.Errorf("announcing: %w", err)
	}
	return a.ticket, nil
}

// announce makes one announcement of all the changes that have queued.
func (b *Bus) announce(ctx context.Context, queued []*announcing) error {
	var changes []byte
	for _, a := range queued {
		changes = a.change.Append(changes)
	}
	call := &server.Call{Script: announceScript, Keys: b.keys[:2], Args: []any{b.node, b.longest.Load(), b.channel, changes}}
	if b.revokeAndRun(ctx, queued, call); call.Err != nil {
		return call.Err
	}
	record := parseRecord(call.Reply)
	own := Announcement{Mark: record.Mark, Previous: server.Number(call.Reply, 2), Origin: b.node, Changes: string(changes)}
	// Here a gap is usually another node's announcement, already on its way.
	if subscribed, _ := b.sub.state(); !b.hear(own) && !subscribed {
		wait.Signal(b.kick)
	}
	t := b.issue(record)
	for _, a := range queued {
		a.ticket = t
	}
	return nil
}

// revokeAndRun sends announcement behind a try at the keys that are yet to change.
func (b *Bus) revokeAndRun(ctx context.Context, queued []*announcing, announcement *server.Call) {
	var unrevoked []*announcing
	var changes []version.Change
	for _, a := range queued {
		if a.revoke != nil {
			unrevoked, changes = append(unrevoked, a), append(changes, a.change)
		}
	}
	if changes == nil {
		b.cfg.Client.RunDurably(ctx, announcement)
		return
	}
	attempt, rest := b.cfg.Store.Attempt(changes)
	// A proxy that shards could run the two out of order. With this key it refuses instead.
	attempt.Keys = append(attempt.Keys, b.cfg.Control)
	b.cfg.Client.RunDurably(ctx, attempt, announcement)
	if attempt.WithSource && !announcement.WithSource {
		return // it was sent again by itself, and so ran second
	}
	for i, a := range unrevoked {
		a.revoke = rest(i)
	}
}
