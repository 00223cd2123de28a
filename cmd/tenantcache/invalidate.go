package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/remote"
	"github.com/tenantcache/tenantcache/version"
)

// More keys or tags than this in one step would hold Redis up.
const maxNamed = 1000

// covered is what an invalidation covers.
type covered struct {
	Tenant      cache.Tenant `json:"tenant"`
	WholeTenant bool         `json:"whole_tenant,omitempty"`
	Version     string       `json:"version,omitempty"`
	Table       string       `json:"table,omitempty"`
	Keys        []string     `json:"keys,omitempty"`
	Tags        []string     `json:"tags,omitempty"`
}

func (c covered) String() string {
	what := "everything"
	switch {
	case c.Version != "":
		what = "version " + text(c.Version)
	case c.Keys != nil:
		what = fmt.Sprintf("table %s, key %s", text(c.Table), list(c.Keys))
	case c.Tags != nil:
		what = "tag " + list(c.Tags)
	}
	return fmt.Sprintf("tenant %s: %s", text(c.Tenant), what)
}

// revocation reports an invalidation that every node has applied or outlived.
type revocation struct {
	covered
	Took     span     `json:"took_ms"`
	Warnings []string `json:"warnings,omitempty"`
}

func (r revocation) lines() []string {
	return []string{fmt.Sprintf("Invalidated on every node, in %v: %v", r.Took, r.covered)}
}

func (a *app) bumpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "bump TENANT [VERSION]",
		Short: "Invalidate a tenant's entries in every table of a version",
		Long: `Invalidate a tenant's entries in every table of a version, and wait until no
node can serve them. VERSION defaults to PermissionVersion. Any other must be
one that the tenant has, so that a typo cannot pass for a revocation.`,
		Args: tenantFirst(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			c := covered{Tenant: cache.Tenant(args[0]), Version: string(cache.PermissionVersion)}
			if len(args) == 2 {
				c.Version = args[1]
			}
			return a.connected(cmd, func(ctx context.Context, s *session) error { return s.invalidate(ctx, c) })
		},
	}
}

func (a *app) invalidateCommand() *cobra.Command {
	var spelling keyFlags
	var tags []string
	cmd := &cobra.Command{
		Use:   "invalidate TENANT [TABLE KEY... | --tag TAG...]",
		Short: "Invalidate keys, tags, or all of a tenant's entries",
		Long: `Invalidate keys of a table, the entries that carry a tag, or with neither all of
a tenant's entries, and wait until no node can serve them. The tenant's own
Redis data stays.

` + keyHelp,
		Args: tenantFirst(-1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			c := covered{Tenant: cache.Tenant(args[0]), Tags: tags, WholeTenant: len(args) == 1 && tags == nil}
			switch {
			case len(args) > 1 && tags != nil:
				return errors.New("give keys or tags, not both; repeat --tag for each tag")
			case len(args) == 2:
				return errors.New("a TABLE needs a KEY; to drop a whole table, bump its version")
			case len(args)-2 > maxNamed || len(tags) > maxNamed:
				return fmt.Errorf("more than %d keys or tags; bump their version instead", maxNamed)
			case slices.Contains(tags, ""):
				return cache.ErrEmptyTag
			case len(args) > 2:
				c.Table = args[1]
			}
			if c.Keys, err = spelling.texts(args[min(2, len(args)):]); err != nil {
				return err
			}
			return a.connected(cmd, func(ctx context.Context, s *session) error { return s.invalidate(ctx, c) })
		},
	}
	spelling.addTo(cmd)
	cmd.Flags().StringArrayVar(&tags, "tag", nil, "invalidate the entries that carry `TAG`; may be repeated")
	return cmd
}

func (s *session) invalidate(ctx context.Context, c covered) error {
	versions, err := s.verify(ctx, &c)
	if err != nil {
		return err
	}
	send, err := s.sender(ctx, c, versions)
	if err != nil {
		return err
	}
	begun := time.Now()
	if err := send(); err != nil {
		return fmt.Errorf("nodes may still serve the entries, so run this again: %w", err)
	}
	s.print(revocation{covered: c, Took: span(time.Since(begun)), Warnings: s.warnings})
	return nil
}

// verify checks the names in c against the tenant's keys. For an invalidation
// of keys it returns the versions that their table may have.
func (s *session) verify(ctx context.Context, c *covered) (versions []string, err error) {
	var census remote.Census
	unseen := slices.Clone(c.Keys)
	if c.Keys != nil {
		census, err = s.tableCensus(ctx, c.Tenant, c.Table, func(k remote.EntryKey) {
			if i, found := slices.BinarySearch(unseen, k.Text); found {
				unseen = slices.Delete(unseen, i, i+1)
			}
		})
	} else {
		// The usual case needs no scan.
		if has, err := s.store.HasVersion(ctx, string(c.Tenant), cmp.Or(c.Version, string(cache.PermissionVersion))); err != nil {
			return nil, s.unusable(err)
		} else if has {
			return nil, nil
		}
		census, err = s.census(ctx, c.Tenant, nil)
	}
	versions = census.Versions
	if !slices.Contains(versions, string(cache.PermissionVersion)) {
		versions = append(versions, string(cache.PermissionVersion)) // which every node knows
	}
	switch {
	case err != nil:
		return nil, err
	case census.Keys == 0:
		// No name can be checked, and a bump would make its version look real.
		s.note("Nodes may still hold the tenant in memory, so all of it is invalidated.")
		*c = covered{Tenant: c.Tenant, WholeTenant: true}
	case c.Version != "" && !slices.Contains(versions, c.Version):
		return nil, fmt.Errorf("nothing was invalidated: tenant %s has no version %s; it has: %s. "+
			"If the name is right, Redis has lost that key: run invalidate on the whole tenant",
			text(c.Tenant), text(c.Version), list(census.Versions))
	case len(unseen) > 0 && census.Tables[c.Table] > 0:
		s.warn("Redis has no entry for key %s; check the spelling, and use --parts for a struct key", list(unseen))
	}
	return versions, nil
}

// sender returns the call that carries c out.
func (s *session) sender(ctx context.Context, c covered, versions []string) (func() error, error) {
	if c.Keys != nil {
		// Only the application knows which version is the table's.
		change := version.Change{Tenant: string(c.Tenant)}
		for _, name := range versions {
			for _, key := range c.Keys {
				change.Keys = append(change.Keys, version.Key{Table: c.Table, Version: name, Text: key})
			}
		}
		bus, err := s.bus(ctx, nil, nil)
		return func() error { return bus.Invalidate(ctx, change) }, err
	}

	target, declared := cache.WholeTenant(), cache.PermissionVersion
	if c.Version != "" {
		declared = cache.Version(c.Version)
		target = declared
	} else if c.Tags != nil {
		target = cache.Tags(c.Tags...)
	}
	node, err := s.cache(ctx, declared)
	return func() error { return node.Invalidate(ctx, c.Tenant, target) }, err
}
