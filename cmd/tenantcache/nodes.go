package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenantcache/tenantcache/invalidation"
)

// How many announcements a node's lag is counted up to.
const maxBehind = 1000

func (a *app) nodesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "nodes",
		Short: "List the nodes that hold a lease, and how far each lags",
		Long: `List the nodes that hold a lease, and so may serve from memory. A node takes one
at its first read.

BEHIND counts the announcements after the one that the node reported at its last
renewal, and LAG is the age of the oldest. A healthy node shows up to half a
lease. A node is late if it has missed a renewal: an invalidation may then have
to wait for the rest of its lease.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.connected(cmd, func(ctx context.Context, s *session) error {
				nodes, err := s.nodes(ctx)
				if err != nil {
					return err
				}
				if len(nodes) == 0 {
					s.warn("no node holds a lease under prefix %q at %s; check --prefix and the database number", s.prefix, s.name)
				}
				s.print(nodeList{Nodes: nodes, Warnings: s.warnings})
				return nil
			})
		},
	}
}

type node struct {
	ID      string `json:"id"`
	Process string `json:"process"`
	Lease   span   `json:"lease_ms"`
	Left    span   `json:"left_ms"`
	Behind  int    `json:"behind"`
	Lag     span   `json:"lag_ms"`
	Late    bool   `json:"late"`
}

type nodeList struct {
	Nodes    []node   `json:"nodes"`
	Warnings []string `json:"warnings,omitempty"`
}

func (l nodeList) lines() []string {
	lines := []string{"NODE\tHOST/PID\tLEASE\tLEFT\tBEHIND\tLAG\tSTATE"}
	for _, n := range l.Nodes {
		status := "ok"
		if n.Late {
			status = "late"
		}
		lines = append(lines, fmt.Sprintf("%s\t%s\t%v\t%v\t%d\t%v\t%s", text(n.ID), text(n.Process), n.Lease, n.Left, n.Behind, n.Lag, status))
	}
	return lines
}

func (s *session) nodes(ctx context.Context) ([]node, error) {
	bus, err := s.bus(ctx, nil, nil)
	if err != nil {
		return nil, err
	}
	record, err := bus.Leases(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the leases: %w", err)
	}
	nodes := []node{}
	for _, h := range record.Holders {
		// A node renews four times in a lease.
		n := node{ID: h.Node, Process: h.Name, Lease: span(h.Lease), Left: span(h.Left), Late: h.Left < h.Lease/2}
		if h.Applied < record.Position {
			if n.Behind, n.Lag, err = s.lag(ctx, h, record); err != nil {
				return nil, fmt.Errorf("reading the log: %w", err)
			}
		}
		nodes = append(nodes, n)
	}
	slices.SortFunc(nodes, func(a, b node) int { return cmp.Or(cmp.Compare(a.Process, b.Process), cmp.Compare(a.ID, b.ID)) })
	return nodes, nil
}

// lag looks up in the log what a node has yet to report. The log's ids are
// positions, which are readings of Redis's clock.
func (s *session) lag(ctx context.Context, h invalidation.Holder, record invalidation.Record) (behind int, age span, err error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	log := s.keys.Control() + ":log"
	primary, err := s.client.Primary(ctx, log)
	if err != nil {
		return 0, 0, err
	}
	after, err := primary.XRangeN(ctx, log, fmt.Sprint(h.Applied+1), fmt.Sprint(record.Position), maxBehind).Result()
	if err != nil || len(after) == 0 {
		return 0, 0, err
	}
	oldest, err := strconv.ParseInt(strings.TrimSuffix(after[0].ID, "-0"), 10, 64)
	if err != nil {
		return 0, 0, err
	}
	now, err := primary.Time(ctx).Result()
	return len(after), micros(max(0, now.UnixMicro()-oldest)), err
}
