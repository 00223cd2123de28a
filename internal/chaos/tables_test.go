package chaos_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenantcache/tenantcache/cache"
)

// A source is a table of the database. Each is cached in another way.
const (
	roles = iota // tagged; also feeds Menus
	settings
	prices
	accounts
	grants
	reports
	sourceCount
)

var sourceNames = [sourceCount]string{"Roles", "Settings", "Prices", "Accounts", "Grants", "Reports"}

// A value says which row it came from, and when.
type value struct {
	Tenant     cache.Tenant
	Source, ID int
	Generation int64
	Padding    []string
}

type spec = cache.Spec[int, value]

type table struct {
	*cache.Table[int, value]
	spec spec
}

var errDatabase = errors.New("the database failed")

func tagOf(id int) string { return "group " + strconv.Itoa(id%8) }

// define makes each source's tables.
func (n *node) define() error {
	tags := func(id int, _ value) []string { return []string{tagOf(id)} }
	for source, specs := range [sourceCount][]spec{
		roles: {
			{Load: n.loader(roles), LoadMany: n.batchLoader(roles), Tags: tags},
			// Leaving memory early, a menu is often rebuilt while its role is there.
			{Name: "Menus", Load: n.loadMenu, Tags: tags, LocalTTL: 50 * time.Millisecond},
		},
		settings: {{LoadMany: n.batchLoader(settings), TTL: time.Second, RefreshAhead: 500 * time.Millisecond}},
		prices: {{
			Load: n.loader(prices), TTL: 300 * time.Millisecond,
			StaleOnError: time.Minute, SoftTimeout: 10 * time.Millisecond,
		}},
		accounts: {{Version: "AccountVersion", Load: n.loader(accounts), ListKeys: n.listAccounts}},
		grants: {{
			Version: "GrantVersion", Load: n.loader(grants), Shared: true, LocalTTL: 100 * time.Millisecond,
			TTLFor: func(_ int, v value) time.Duration { return time.Duration(v.Generation%5) * time.Second },
		}},
		reports: {{Version: "GrantVersion", LoadPerCall: true}},
	} {
		for _, s := range specs {
			if s.Name == "" {
				s.Name = sourceNames[source]
			}
			if s.Version == "" {
				s.Version = cache.PermissionVersion
			}
			t, err := cache.Define(n.cache, s)
			if err != nil {
				return err
			}
			n.tables[source] = append(n.tables[source], table{t, s})
		}
	}
	return nil
}

func refOf(t cache.Tenant, source, id int) ref { return ref{slices.Index(tenants[:], t), source, id} }

// query reads a row as it is now.
func (n *node) query(r ref) (value, error) {
	g := n.row(r).generation.Load()
	if r.lastAbsent(g) == g {
		return value{}, cache.ErrNotFound
	}
	v := value{Tenant: tenants[r.tenant], Source: r.source, ID: r.id, Generation: g}
	if r.source == reports {
		v.Padding = []string{strings.Repeat("x", 8<<10)} // to fill the small node's memory
	}
	return v, nil
}

// dawdle follows a query, so that a slow loader returns what is by then old.
func (n *node) dawdle(r ref) error {
	switch luck := rand.IntN(1000); {
	case luck < 2:
		n.attract(r)
		time.Sleep(lease + rand.N(lease)) // longer than a claim lasts by itself
	case luck < 40:
		n.attract(r)
		time.Sleep(rand.N(80 * time.Millisecond))
	case luck < 60 || luck < 200 && r.source == prices:
		return errDatabase
	}
	return nil
}

func (n *node) load(r ref) (value, error) {
	v, err := n.query(r)
	if failure := n.dawdle(r); failure != nil {
		return value{}, failure
	}
	return v, err
}

func (n *node) loader(source int) func(context.Context, cache.Tenant, int) (value, error) {
	return func(_ context.Context, t cache.Tenant, id int) (value, error) { return n.load(refOf(t, source, id)) }
}

func (n *node) batchLoader(source int) func(context.Context, cache.Tenant, []int) (map[int]value, error) {
	return func(_ context.Context, t cache.Tenant, ids []int) (map[int]value, error) {
		found := make(map[int]value)
		for _, id := range ids {
			if v, err := n.query(refOf(t, source, id)); err == nil {
				found[id] = v
			}
		}
		return found, n.dawdle(refOf(t, source, ids[0]))
	}
}

// loadMenu derives its value from a cached one, and never asks the database.
func (n *node) loadMenu(ctx context.Context, t cache.Tenant, id int) (value, error) {
	d := n.due(refOf(t, roles, id))
	v, err := n.tables[roles][0].GetOrCreate(ctx, t, id)
	if ctx.Err() == nil {
		n.judge(d, "a nested read", v, err)
	}
	return v, err
}

func (n *node) listAccounts(_ context.Context, t cache.Tenant) (ids []int, _ error) {
	for id := range idCount {
		if _, err := n.query(refOf(t, accounts, id)); err == nil {
			ids = append(ids, id)
		}
	}
	return ids, n.dawdle(refOf(t, accounts, rand.IntN(idCount)))
}
