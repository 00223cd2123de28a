package tenantcache_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
)

func TestAnyTextIsATenantOrAKey(t *testing.T) {
	long := strings.Repeat("k", cache.MaxKeyBytes-1)
	type pair struct {
		tenant cache.Tenant
		key    string
	}
	pairs := []pair{
		{"x:y", "z"}, {"x", "y:z"}, {"x", "y%3Az"}, {"x}:Echo", "z"},
		{"x", "PermissionVersion"}, {"x", "@version"}, {"x", long + "1"}, {"x", long + "2"},
		{cache.Tenant(strings.Repeat(":", cache.MaxTenantBytes)), "z"},
	}
	for _, text := range []string{" ", "a", "A", "a ", "a\n", "a\r\n", "é", "e\u0301", "مدير", "\x00", "\xff", "%", "{}", "*", "#", "@check", "\ntenant x"} {
		pairs = append(pairs, pair{cache.Tenant(text), "k"}, pair{"x", text})
	}
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		writer := echoTable(t, s.start(cfg), "Echo", "")
		readAll := func(table *cache.Table[string, string], from cache.Source) {
			t.Helper()
			for _, p := range pairs {
				wantValue(t, table, p.tenant, p.key, string(p.tenant)+"/"+p.key, from)
			}
		}
		readAll(writer, cache.FromLoader)
		reader := writer
		if !cfg.SingleProcess {
			reader = echoTable(t, s.node(), "Echo", "")
			readAll(reader, cache.FromRedis)
		}
		for _, p := range pairs {
			fixture.Must(t, writer.Invalidate(promptly(t), p.tenant, p.key))
			wantValue(t, reader, p.tenant, p.key, string(p.tenant)+"/"+p.key, cache.FromLoader)
			readAll(reader, cache.FromMemory)
		}
	})
}

// everyCall makes each call that names a tenant, and returns the errors by name.
func everyCall(ctx context.Context, s *site, n *fixture.Node, tenant cache.Tenant) map[string]error {
	_, _, getErr := n.Roles.Get(ctx, tenant, 100)
	return map[string]error{
		"Get":              getErr,
		"GetOrCreate":      errOf(n.Roles.GetOrCreate(ctx, tenant, 100)),
		"GetOrCreateMany":  errOf(n.Roles.GetOrCreateMany(ctx, tenant, []int64{100})),
		"an empty batch":   errOf(n.Roles.GetOrCreateMany(ctx, tenant, nil)),
		"Invalidate":       n.Roles.Invalidate(ctx, tenant, 100),
		"Bump":             n.Bump(ctx, tenant, cache.PermissionVersion),
		"InvalidateTenant": n.InvalidateTenant(ctx, tenant),
		"CurrentVersion":   errOf(n.CurrentVersion(ctx, tenant, cache.PermissionVersion)),
		"Update":           n.Update(ctx, tenant, cache.PermissionVersion, s.commit("changed")),
		"Purge":            n.Purge(ctx, tenant),
	}
}

func wantAll(t *testing.T, errs map[string]error, want error) {
	t.Helper()
	for name, err := range errs {
		if !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestThereIsNoDefaultTenant(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		n := s.start(cfg)
		job := cache.WithTenant(t.Context(), "acme")
		n.Warm(cache.TenantFrom(job), 100, "admin")
		wantAll(t, everyCall(t.Context(), s, n, cache.TenantFrom(t.Context())), cache.ErrNoTenant)
		wantAll(t, everyCall(job, s, n, ""), cache.ErrNoTenant)
		s.wantLoads(1)
		if s.rdb != nil {
			wantEqual(t, len(s.rdb.Keys(job, "tenant:*").Val()), len(s.rdb.Keys(job, "tenant:{acme}:*").Val()))
		}
	})
}

func TestInputPastALimitIsRefused(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		n, ctx := s.start(cfg), promptly(t)
		wantAll(t, everyCall(ctx, s, n, cache.Tenant(strings.Repeat("t", cache.MaxTenantBytes+1))), cache.ErrTooLarge)

		batch := make([]int64, cache.MaxBatch+1)
		wantErr(t, errOf(n.Roles.GetOrCreateMany(ctx, "acme", batch)), cache.ErrTooLarge, "batch")
		wantErr(t, n.Roles.Invalidate(ctx, "acme", batch...), cache.ErrTooLarge, "batch")
		s.wantLoads(0)

		table := echoTable(t, n, "Echo", "")
		for key, want := range map[string]error{"": cache.ErrEmptyKey, strings.Repeat("k", cache.MaxKeyBytes+1): cache.ErrTooLarge} {
			wantErr(t, errOf(table.GetOrCreate(ctx, "acme", key)), want, "key")
			wantErr(t, errOf(table.GetOrCreateMany(ctx, "acme", []string{"fine", key})), want, "key")
			wantErr(t, table.Invalidate(ctx, "acme", key), want, "key")
		}
	})
}

func defineErr[K comparable, V any](n *fixture.Node) error {
	return errOf(cache.Define(n.Cache, cache.Spec[K, V]{
		Name: "Refused",
		Load: func(context.Context, cache.Tenant, K) (v V, err error) { return v, nil },
	}))
}

func TestDefineRefusesTypesThatWouldNotComeBack(t *testing.T) {
	t.Parallel()
	type user struct {
		Password string `json:"-"`
	}
	n := newSiteWithoutServer(t).start(steadyConfig(nil))
	const remedy = `msgpack:"-"`
	wantErr(t, defineErr[int, []*user](n), cache.ErrConfig, "Refused", "Password", remedy)
	wantErr(t, defineErr[int, struct{ suspended bool }](n), cache.ErrConfig, "suspended", remedy)
	wantErr(t, defineErr[int, struct{ Cause error }](n), cache.ErrConfig, "Cause", remedy)
	wantErr(t, defineErr[int, struct{ OnClick func() }](n), cache.ErrConfig, "OnClick", remedy)
	wantErr(t, defineErr[float64, int](n), cache.ErrConfig, "float64")
	wantErr(t, defineErr[*int, int](n), cache.ErrConfig, "*int")
	wantErr(t, defineErr[any, int](n), cache.ErrConfig)
	wantErr(t, defineErr[struct{ Since time.Time }, int](n), cache.ErrConfig, "Since")
	// No refusal has used up the name.
	fixture.Must(t, defineErr[int, int](n))
}

func TestDefineRefusesABadSpec(t *testing.T) {
	t.Parallel()
	s := newSiteWithoutServer(t)
	n := s.start(steadyConfig(nil))
	for says, spoil := range map[string]func(*fixture.Spec){
		"already defined": func(spec *fixture.Spec) { spec.Name = "UserRoles" },
		"Name":            func(spec *fixture.Spec) { spec.Name = "" },
		"Version":         func(spec *fixture.Spec) { spec.Version = "DictVersion " },
		"Load":            func(spec *fixture.Spec) { spec.Load = nil },
		"TTL is 300ns":    func(spec *fixture.Spec) { spec.TTL = 300 },
		"LocalTTL":        func(spec *fixture.Spec) { spec.LocalTTL = -time.Second },
		"MinTTL":          func(spec *fixture.Spec) { spec.MinTTL = time.Hour },
	} {
		spec := fixture.Spec{Name: "Other", Load: s.db.Load}
		spoil(&spec)
		wantErr(t, errOf(cache.Define(n.Cache, spec)), cache.ErrConfig, says)
	}
}
