package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/remote"
)

// How many of a table's keys are listed.
const maxListed = 50

func (a *app) inspectCommand() *cobra.Command {
	var spelling keyFlags
	var ofVersion string
	cmd := &cobra.Command{
		Use:   "inspect TENANT [TABLE [KEY...]]",
		Short: "Show a tenant's tables, a table's keys, or an entry",
		Long: `Show what Redis holds: a tenant's versions and tables, some keys of a table, or
entries, decoded, with their version, tags and time left, and whether a read
would accept them. It changes nothing.

` + keyHelp,
		Args: tenantFirst(-1),
		RunE: func(cmd *cobra.Command, args []string) error {
			tenant := cache.Tenant(args[0])
			keys, err := spelling.texts(args[min(2, len(args)):])
			if err != nil {
				return err
			}
			if ofVersion != "" && keys == nil {
				return errors.New("--version needs a TABLE and a KEY")
			}
			return a.connected(cmd, func(ctx context.Context, s *session) error {
				switch len(args) {
				case 1:
					return s.inspectTenant(ctx, tenant)
				case 2:
					return s.inspectTable(ctx, tenant, args[1])
				}
				return s.inspectKeys(ctx, tenant, args[1], keys, ofVersion)
			})
		},
	}
	spelling.addTo(cmd)
	cmd.Flags().StringVar(&ofVersion, "version", "", "`NAME` of the table's version (default: any that the tenant has)")
	return cmd
}

// holdings reports a tenant's keys.
type holdings struct {
	Tenant   cache.Tenant   `json:"tenant"`
	Versions []string       `json:"versions"`
	Tables   map[string]int `json:"tables"`
	Raw      int            `json:"raw_keys"`
	Keys     int            `json:"keys"`
	Warnings []string       `json:"warnings,omitempty"`
}

func (s *session) holdings(ctx context.Context, t cache.Tenant) (holdings, error) {
	c, err := s.census(ctx, t, nil)
	return holdings{Tenant: t, Versions: append([]string{}, c.Versions...), Tables: c.Tables, Raw: c.Raw, Keys: c.Keys, Warnings: s.warnings}, err
}

func (h holdings) lines() []string {
	lines := []string{"Tenant\t" + text(h.Tenant), "Versions\t" + list(h.Versions)}
	for _, table := range slices.Sorted(maps.Keys(h.Tables)) {
		lines = append(lines, fmt.Sprintf("Table %s\t%s", text(table), count(h.Tables[table], "entry", "entries")))
	}
	return append(lines, "Raw data\t"+count(h.Raw, "key", "keys"))
}

func (s *session) inspectTenant(ctx context.Context, t cache.Tenant) error {
	h, err := s.holdings(ctx, t)
	if err == nil {
		s.print(h)
	}
	return err
}

// tableKeys reports some keys of a table.
type tableKeys struct {
	Tenant   cache.Tenant `json:"tenant"`
	Table    string       `json:"table"`
	Entries  int          `json:"entries"`
	Keys     []string     `json:"keys"`
	Warnings []string     `json:"warnings,omitempty"`
}

func (t tableKeys) lines() []string {
	lines := []string{fmt.Sprintf("Table %s has %s, invalidated ones too. Up to %d of its keys, encoded:",
		text(t.Table), count(t.Entries, "entry", "entries"), maxListed)}
	for _, key := range t.Keys {
		lines = append(lines, "  "+text(key))
	}
	return lines
}

// tableCensus is census of one table's entries, and warns if there are none.
func (s *session) tableCensus(ctx context.Context, t cache.Tenant, table string, visit func(remote.EntryKey)) (remote.Census, error) {
	c, err := s.census(ctx, t, func(k remote.EntryKey) {
		if k.Table == table {
			visit(k)
		}
	})
	if err == nil && c.Keys > 0 && c.Tables[table] == 0 {
		s.warn("Redis has no entry of table %s for this tenant; check the name. Its tables are: %s",
			text(table), list(slices.Sorted(maps.Keys(c.Tables))))
	}
	return c, err
}

func (s *session) inspectTable(ctx context.Context, t cache.Tenant, table string) error {
	keys := []string{}
	c, err := s.tableCensus(ctx, t, table, func(k remote.EntryKey) {
		if len(keys) < maxListed && !slices.Contains(keys, k.Text) {
			keys = append(keys, k.Text)
		}
	})
	if err == nil {
		slices.Sort(keys)
		s.print(tableKeys{Tenant: t, Table: table, Entries: c.Tables[table], Keys: keys, Warnings: s.warnings})
	}
	return err
}

// entries reports the entries of some keys.
type entries struct {
	Tenant   cache.Tenant `json:"tenant"`
	Table    string       `json:"table"`
	Entries  []entry      `json:"entries"`
	Warnings []string     `json:"warnings,omitempty"`
}

func (r entries) lines() (lines []string) {
	for _, e := range r.Entries {
		lines = append(append(lines, ""), e.lines()...)
	}
	return lines[1:]
}

func (s *session) inspectKeys(ctx context.Context, t cache.Tenant, table string, keys []string, ofVersion string) error {
	// A bump leaves the old entry behind until it expires, so a key may have many.
	found := make(map[string][]remote.EntryKey)
	c, err := s.tableCensus(ctx, t, table, func(k remote.EntryKey) {
		if _, wanted := slices.BinarySearch(keys, k.Text); wanted {
			found[k.Text] = append(found[k.Text], k)
		}
	})
	if err != nil {
		return err
	}
	if ofVersion != "" {
		if !slices.Contains(c.Versions, ofVersion) {
			return fmt.Errorf("tenant %s has no version %s; it has: %s", text(t), text(ofVersion), list(c.Versions))
		}
		c.Versions = []string{ofVersion}
	}
	r := entries{Tenant: t, Table: table, Warnings: s.warnings}
	for _, key := range keys {
		e, err := s.inspectKey(ctx, t, found[key], c.Versions)
		if err != nil {
			return err
		}
		e.Key = key
		r.Entries = append(r.Entries, e)
	}
	s.print(r)
	return nil
}
