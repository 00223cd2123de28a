package docs_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/cacheotel"
	"github.com/tenantcache/tenantcache/cache/cacheprom"
	"github.com/tenantcache/tenantcache/cache/cachetest"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

type Role struct{ ID int }

// database is one tenant's roles, by user.
type database map[int64][]Role

func (db database) RolesOf(_ context.Context, _ cache.Tenant, uids []int64) (map[int64][]Role, error) {
	found := maps.Clone(db)
	maps.DeleteFunc(found, func(uid int64, _ []Role) bool { return !slices.Contains(uids, uid) })
	return found, nil
}

func (db database) Revoke(_ context.Context, uid int64) error {
	db[uid] = nil
	return nil
}

func roleTags(_ int64, roles []Role) (tags []string) {
	for _, role := range roles {
		tags = append(tags, "role:"+strconv.Itoa(role.ID))
	}
	return tags
}

func defineRoles(t *testing.T, c *cache.Cache, db database) *cache.Table[int64, []Role] {
	t.Helper()
	roles, err := cache.Define(c, cache.Spec[int64, []Role]{
		Name:     "UserRoles",
		TTL:      10 * time.Minute,
		LoadMany: db.RolesOf, // func(ctx, tenant, uids []int64) (map[int64][]Role, error)
		Tags:     roleTags,   // "role:12" for each role that the user holds
	})
	fixture.Must(t, err)
	return roles
}

func TestGuide(t *testing.T) {
	ctx, db := t.Context(), database{100: {{ID: 12}}}
	nodes := cachetest.Nodes(t, 2)
	c, roles, elsewhere := nodes[0], defineRoles(t, nodes[0], db), defineRoles(t, nodes[1], db)

	menus, err := cache.Define(c, cache.Spec[int64, []string]{
		Name: "UserRoleMenus", // under PermissionVersion, like the roles
		Load: func(ctx context.Context, t cache.Tenant, uid int64) ([]string, error) {
			held, err := roles.GetOrCreate(ctx, t, uid) // with the loader's own ctx
			return menusOf(held), err
		},
	})
	fixture.Must(t, err)
	if got, _ := menus.GetOrCreate(ctx, "acme", 100); len(got) != 1 {
		t.Fatalf("menus %v", got)
	}
	if got, _ := elsewhere.GetOrCreate(ctx, "acme", 100); len(got) != 1 {
		t.Fatalf("roles %v", got)
	}

	revoke := func() error {
		covered := cache.Targets{roles.Keys(100), menus.Keys(100)}
		err := c.Update(ctx, "acme", covered, func(ctx context.Context) error {
			return db.Revoke(ctx, 100) // begin, write, commit
		})
		if errors.Is(err, cache.ErrNotConfirmed) {
			return errors.New("saved, but not yet in force everywhere")
		}
		return err
	}
	fixture.Must(t, revoke())
	gotMenus, _ := menus.GetOrCreate(ctx, "acme", 100)
	gotRoles, _ := elsewhere.GetOrCreate(ctx, "acme", 100)
	if len(gotMenus)+len(gotRoles) != 0 {
		t.Errorf("after the revocation: %v, %v", gotMenus, gotRoles)
	}
}

func menusOf(roles []Role) []string { return roleTags(0, roles) }

func TestTenancy(t *testing.T) {
	server := redistest.Start(t)
	db := func(n int) *redis.Client { return server.Client(func(o *redis.Options) { o.DB = n }) }
	first, second, dedicated := db(0), db(1), db(2)

	spread := cache.Spread(map[string]redis.UniversalClient{"first": first, "second": second})
	cfg := cache.Config{
		Redis: first,
		Route: func(t cache.Tenant) redis.UniversalClient {
			if t == "megacorp" {
				return dedicated
			}
			return spread(t)
		},
		Backends: []redis.UniversalClient{second, dedicated},
	}
	rows := new(fixture.DB)
	rows.Set("megacorp", 1, "admin")
	fixture.Start(t, cfg, rows).Warm("megacorp", 1, "admin")
	redistest.Eventually(t, func() bool { return len(dedicated.Keys(t.Context(), "tenant:{megacorp}:*").Val()) > 0 })
}

func TestOperations(t *testing.T) {
	registry := prometheus.NewRegistry()
	start := func(ctx context.Context, rdb redis.UniversalClient) (*cache.Cache, error) {
		trace, err := cacheotel.Trace(otel.GetTracerProvider(), otel.GetMeterProvider())
		if err != nil {
			return nil, err
		}
		c, err := cache.New(ctx, cache.Config{Redis: rdb, Trace: trace, Audit: &cache.Audit{}})
		if err != nil {
			return nil, err
		}
		registry.MustRegister(cacheprom.NewCollector(c)) // or cacheotel.Observe
		return c, nil
	}
	c, err := start(t.Context(), redistest.Start(t).Client())
	fixture.Must(t, err)
	defer c.Close()
	if families, err := registry.Gather(); err != nil || len(families) == 0 {
		t.Errorf("%d metrics, %v", len(families), err)
	}
}
