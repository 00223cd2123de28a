package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tenantcache/tenantcache/cache"
)

const progressEvery = time.Second

func (a *app) purgeCommand() *cobra.Command {
	var yes, dryRun bool
	cmd := &cobra.Command{
		Use:   "purge TENANT",
		Short: "Remove all of a tenant's keys, raw data too",
		Long: `Invalidate a tenant and remove all of its keys, including the raw data that the
application keeps through package tenantredis, which no loader brings back.

Stop the tenant's traffic first: a key written meanwhile may stay. A purge that
was cut short can be run again.`,
		Args: tenantFirst(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !yes && !dryRun && !term.IsTerminal(int(os.Stdin.Fd())) {
				return errors.New("purge asks first, and standard input is not a terminal; give --yes, or --dry-run")
			}
			return a.connected(cmd, func(ctx context.Context, s *session) error {
				h, err := s.holdings(ctx, cache.Tenant(args[0]))
				if err != nil {
					return err
				}
				if dryRun {
					s.print(purged{holdings: h, DryRun: true})
					return nil
				}
				if !yes && !s.confirm(ctx, h) {
					return errors.New("not confirmed; nothing was removed")
				}
				return s.purge(ctx, h)
			})
		},
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "count the keys, and remove nothing")
	return cmd
}

// purged reports what a tenant had, and how much was removed.
type purged struct {
	holdings
	DryRun  bool `json:"dry_run"`
	Removed int  `json:"removed"`
}

func (p purged) lines() []string {
	if p.DryRun {
		return append(p.holdings.lines(), fmt.Sprintf("Dry run: a purge would remove about %s.", count(p.Keys, "key", "keys")))
	}
	return []string{fmt.Sprintf("Purged tenant %s: removed %s.", text(p.Tenant), count(p.Removed, "key", "keys"))}
}

func (s *session) confirm(ctx context.Context, h holdings) bool {
	s.note("Tenant %s has %s under prefix %q at %s, %d of them raw data that cannot be loaded again.",
		text(h.Tenant), count(h.Keys, "key", "keys"), s.prefix, s.name, h.Raw)
	s.note("Type yes to remove them:")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no line is no
		answer <- line
	}()
	select {
	case line := <-answer:
		return strings.EqualFold(strings.TrimSpace(line), "yes")
	case <-ctx.Done():
		return false
	}
}

func (s *session) purge(ctx context.Context, h holdings) error {
	c, err := s.cache(ctx)
	if err != nil {
		return err
	}
	result := purged{holdings: h}
	var shown time.Time
	if err := c.Purge(ctx, h.Tenant, func(p cache.PurgeProgress) {
		if result.Removed = p.Removed; !p.Done && h.Keys > 0 && time.Since(shown) >= progressEvery {
			shown = time.Now()
			s.note("Removed %d of about %d keys...", min(p.Removed, h.Keys), h.Keys)
		}
	}); err != nil {
		return fmt.Errorf("the purge is not complete, so run it again: %w", err)
	}
	s.print(result)
	return nil
}
