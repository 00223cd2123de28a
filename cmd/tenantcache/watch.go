package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/version"
)

const (
	// How many announcements may wait for a slow terminal or pipe.
	watchBuffer = 10_000
	healthEvery = 100 * time.Millisecond
)

func (a *app) watchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "watch [TENANT]",
		Short: "Print invalidations as they happen",
		Long: `Print the invalidations of all tenants, or of one, until interrupted. It
reconnects by itself and catches up from the log, as a node does. Where it
cannot tell what it missed, it prints a gap.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return tenantFirst(1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.connected(cmd, func(ctx context.Context, s *session) error { return s.watch(ctx, args) })
		},
	}
}

// An event is one line of watch.
type event struct {
	Time   time.Time `json:"time"`
	Event  string    `json:"event"`
	Detail string    `json:"detail,omitempty"`
	*covered
}

func happened(what, detail string) event { return event{Time: time.Now(), Event: what, Detail: detail} }

func (e event) lines() []string {
	detail := e.Detail
	if e.covered != nil {
		detail = e.String()
	}
	return []string{fmt.Sprintf("%s  %-12s  %s", e.Time.Format("15:04:05.000"), e.Event, detail)}
}

// eventsOf returns an event for each kind of thing that c names.
func eventsOf(c version.Change) (events []event) {
	add := func(part covered) {
		e := happened("invalidated", "")
		part.Tenant, e.covered = cache.Tenant(c.Tenant), &part
		events = append(events, e)
	}
	if c.All {
		add(covered{WholeTenant: true})
	}
	for _, name := range c.Versions {
		add(covered{Version: name})
	}
	if len(c.Tags) > 0 {
		add(covered{Tags: c.Tags})
	}
	var tables []string
	keys := make(map[string][]string)
	for _, k := range c.Keys {
		if keys[k.Table] == nil {
			tables = append(tables, k.Table)
		}
		keys[k.Table] = append(keys[k.Table], k.Text)
	}
	for _, table := range tables {
		// This command names a key once for each version.
		add(covered{Table: table, Keys: slices.Compact(slices.Sorted(slices.Values(keys[table])))})
	}
	return events
}

// watch follows the announcements as a node without a lease does.
func (s *session) watch(ctx context.Context, tenants []string) error {
	events := make(chan event, watchBuffer)
	var overflowed, begun atomic.Bool
	post := func(e event) {
		select {
		case events <- e:
		default:
			overflowed.Store(true)
		}
	}
	bus, err := s.bus(ctx, func(c version.Change) {
		if len(tenants) == 0 || c.Tenant == tenants[0] {
			for _, e := range eventsOf(c) {
				post(e)
			}
		}
	}, func() {
		if begun.Swap(true) { // the first is only the start
			post(happened("gap", "invalidations may be missing here: Redis lost its log, or an announcement is of an unknown kind"))
		}
	})
	if err != nil {
		return err
	}
	s.print(happened("watching", fmt.Sprintf("prefix %q at %s", s.prefix, s.name)))

	ticker := time.NewTicker(healthEvery)
	defer ticker.Stop()
	for connected := true; s.writeErr == nil; {
		select {
		case <-ctx.Done():
			return nil
		case e := <-events:
			s.print(e)
		case <-ticker.C:
			h := bus.Health()
			if trouble := cmp.Or(h.RenewalError, h.SubscriptionError); connected && trouble != nil {
				connected = false
				s.print(happened("disconnected", explain(trouble)))
			} else if !connected && trouble == nil && h.Subscribed {
				connected = true
				s.print(happened("reconnected", s.name))
			}
		}
		if len(events) == 0 && overflowed.Swap(false) {
			s.print(happened("gap", "invalidations are missing above: the output was read too slowly"))
		}
	}
	return s.writeErr
}
