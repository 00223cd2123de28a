package cache_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/tenantredis"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

func scope(t *testing.T, rdb redis.UniversalClient, prefix string) redis.UniversalClient {
	t.Helper()
	fixture.Must(t, tenantredis.Scope(t.Context(), rdb, tenantredis.Config{Prefix: prefix}))
	return rdb
}

func putRaw(t *testing.T, scoped redis.UniversalClient, tenant cache.Tenant, count int) {
	t.Helper()
	var pairs []any
	for i := range count {
		pairs = append(pairs, fmt.Sprint("k", i), "v")
	}
	fixture.Must(t, scoped.MSet(cache.WithTenant(t.Context(), tenant), pairs...).Err())
}

func hasRaw(t *testing.T, scoped redis.UniversalClient, tenant cache.Tenant) bool {
	t.Helper()
	n, err := scoped.Exists(cache.WithTenant(t.Context(), tenant), "k0").Result()
	fixture.Must(t, err)
	return n == 1
}

func TestPurgeRemovesOneTenantOfOneApplication(t *testing.T) {
	t.Parallel()
	w := onRedis(t, "--rename-command", "KEYS", "")
	// As a pattern, this prefix would match the neighbour's.
	w.cfg.Prefix = "app?:"
	a, b := w.pair(tagByRole)
	raw := scope(t, w.server.Client(), w.cfg.Prefix)
	neighbours := []redis.UniversalClient{scope(t, w.server.Client(), "app2:"), scope(t, w.server.Client(), "")}
	tenants := []cache.Tenant{"*", "t?", "t[1]", `t\1`, "t1}:*", "t1", "租户", "t10"}
	for _, tenant := range tenants {
		w.db.Set(tenant, 100, "old")
		b.Warm(tenant, 100, "old")
		w.db.Set(tenant, 100, "new")
		for _, scoped := range append(neighbours, raw) {
			putRaw(t, scoped, tenant, 1)
		}
	}
	fixture.Must(t, raw.Set(tenantredis.Common(t.Context()), "online", 1, 0).Err())

	for i, tenant := range tenants {
		fixture.Must(t, a.Purge(t.Context(), tenant))
		if _, ok, _ := b.Roles.Get(t.Context(), tenant, 100); ok || hasRaw(t, raw, tenant) {
			t.Errorf("%q is still there", tenant)
		}
		for _, other := range tenants[i+1:] {
			if a.Want(other, 100, "old"); !hasRaw(t, raw, other) {
				t.Errorf("purging %q removed data of %q", tenant, other)
			}
		}
		if !hasRaw(t, neighbours[0], tenant) || !hasRaw(t, neighbours[1], tenant) {
			t.Errorf("purging %q reached another application", tenant)
		}
	}
	fixture.Must(t, raw.Get(tenantredis.Common(t.Context()), "online").Err())
}

func TestInvalidateTenantLeavesRawData(t *testing.T) {
	t.Parallel()
	w := onRedis(t)
	raw := scope(t, w.server.Client(), "")
	putRaw(t, raw, "acme", 1)
	fixture.Must(t, w.node().InvalidateTenant(t.Context(), "acme"))
	if !hasRaw(t, raw, "acme") {
		t.Error("the raw key is gone")
	}
}

func TestPurgeReportsProgressAndCanBeResumed(t *testing.T) {
	t.Parallel()
	w := onRedis(t)
	n := w.node(tagByRole)
	n.Want("acme", 100, "admin")
	putRaw(t, scope(t, w.server.Client(), ""), "acme", 5000)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	wantError(t, n.Purge(ctx, "acme", func(p cache.PurgeProgress) {
		if cancel(); p.Done {
			t.Error("a purge that was cut short reported Done")
		}
	}), context.Canceled)

	left := len(keysMatching(t, w.rdb, "tenant:*"))
	var reports []cache.PurgeProgress
	fixture.Must(t, n.Purge(t.Context(), "acme", func(p cache.PurgeProgress) { reports = append(reports, p) }))
	last := len(reports) - 1
	// Its own invalidation may have made the tenant-wide version anew.
	if last < 3 || slices.IndexFunc(reports, func(p cache.PurgeProgress) bool { return p.Done }) != last ||
		reports[last].Removed < left || reports[last].Removed > left+1 {
		t.Errorf("for %d keys it reported %+v", left, reports)
	}
	if keys := keysMatching(t, w.rdb, "tenant:*"); keys != nil {
		t.Errorf("%d keys are left, such as %q", len(keys), keys[0])
	}
}

func TestPurgeBeatsALoadUnderWay(t *testing.T) {
	bothWays(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		stall := w.db.StallNext()
		slow := readInBackground(b, "acme", 100)
		<-stall.Reached
		w.db.Set("acme", 100, "")
		wantError(t, a.Purge(t.Context(), ""), cache.ErrNoTenant)
		fixture.Must(t, a.Purge(t.Context(), "acme"))
		stall.Release()
		<-slow
		if w.rdb != nil {
			if keys := keysMatching(t, w.rdb, "tenant:*"); keys != nil {
				t.Errorf("Redis holds %q", keys)
			}
		}
		wantError(t, readRoles(b, "acme", 100).err, cache.ErrNotFound)
	})
}

func TestPurgeCoversBothBackendsOfAMovingTenant(t *testing.T) {
	t.Parallel()
	w, to := onRedis(t), redistest.Start(t)
	w.cfg.Route, w.cfg.AlsoInvalidate = only(to.Client()), only(w.cfg.Redis)
	raws := []redis.UniversalClient{scope(t, w.server.Client(), ""), scope(t, to.Client(), "")}
	for _, raw := range raws {
		putRaw(t, raw, "acme", 1)
	}
	fixture.Must(t, w.node().Purge(t.Context(), "acme"))
	if hasRaw(t, raws[0], "acme") || hasRaw(t, raws[1], "acme") {
		t.Error("a backend still has the tenant's data")
	}
}

func TestPurgeOnACluster(t *testing.T) {
	t.Parallel()
	cluster, db := redistest.StartCluster(t), new(fixture.DB)
	n := fixture.Start(t, fixture.Config(cluster.Client()), db)
	raw := scope(t, cluster.Client(), "")
	putRaw(t, raw, "kept", 1)

	for tenant, disturb := range map[cache.Tenant]func(key string) (finish func()){
		"settled": func(string) func() { return func() {} },
		"moved":   func(key string) func() { cluster.MoveSlot(key); return func() {} },
		"half-moved": func(key string) func() {
			move := cluster.BeginMove(key)
			move.Keys(150)
			return move.Finish
		},
		"all-but-handed-over": func(key string) func() {
			move := cluster.BeginMove(key)
			move.Keys(1000)
			return move.Finish
		},
	} {
		db.Set(tenant, 100, "old")
		n.Warm(tenant, 100, "old")
		putRaw(t, raw, tenant, 300)
		root := "tenant:{" + string(tenant) + "}:"
		finish := disturb(root)
		if err := n.Purge(t.Context(), tenant); err != nil {
			t.Errorf("%s: %v", tenant, err)
		}
		finish()
		for _, primary := range cluster.Primaries() {
			if keys := keysMatching(t, primary.Client(), root+"*"); keys != nil {
				t.Errorf("%d keys are left: %.200s", len(keys), strings.Join(keys, " "))
			}
		}
		db.Set(tenant, 100, "new")
		n.Want(tenant, 100, "new")
	}
	if !hasRaw(t, raw, "kept") {
		t.Error("another tenant's key is gone")
	}
}
