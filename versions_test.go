package tenantcache_test

import (
	"testing"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

const dictVersion = cache.Version("DictVersion")

func TestAnInvalidationCoversWhatItNamesAndNoMore(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		n := s.start(cfg)
		menus, buttons, dict := echoTable(t, n, "Menus", ""), echoTable(t, n, "Buttons", ""), echoTable(t, n, "Dict", dictVersion)
		entries := []struct {
			table  *cache.Table[string, string]
			tenant cache.Tenant
			key    string
		}{{menus, "t1", "a"}, {menus, "t1", "b"}, {buttons, "t1", "a"}, {dict, "t1", "a"}, {menus, "t10", "a"}, {dict, "t10", "a"}}
		// Each letter of sources is for one entry: L for the loader, m for memory.
		read := func(sources string) {
			t.Helper()
			for i, e := range entries {
				from := map[byte]cache.Source{'L': cache.FromLoader, 'm': cache.FromMemory}[sources[i]]
				wantValue(t, e.table, e.tenant, e.key, string(e.tenant)+"/"+e.key, from)
			}
		}
		ctx := promptly(t)
		read("LLLLLL")
		fixture.Must(t, menus.Invalidate(ctx, "t1"))
		read("mmmmmm")
		fixture.Must(t, menus.Invalidate(ctx, "t1", "a"))
		read("Lmmmmm")
		fixture.Must(t, n.Bump(ctx, "t1", cache.PermissionVersion))
		read("LLLmmm")
		fixture.Must(t, n.Bump(ctx, "t1", dictVersion))
		read("mmmLmm")
		fixture.Must(t, n.InvalidateTenant(ctx, "t1"))
		read("LLLLmm")
		fixture.Must(t, n.Update(ctx, "t1", cache.Targets{cache.PermissionVersion, dictVersion}, s.commit("admin")))
		read("LLLLmm")
		fixture.Must(t, n.Update(ctx, "t1", cache.Targets{menus.Keys("b"), dictVersion}, s.commit("admin")))
		read("mLmLmm")
	})
}

func TestOneTenantsInvalidationsCostAnotherNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	writer, reader := s.node(), s.node()
	s.db.Set("noisy", 100, "admin")
	reader.Warm("noisy", 100, "admin")
	reader.Warm("acme", 100, "admin")
	// More keys than a node remembers one by one.
	for i := range int64(10) {
		fixture.Must(t, writer.Roles.Invalidate(promptly(t), "noisy", userIDs(1000*i, 1000*(i+1))...))
	}
	bump(t, writer, "noisy")
	fixture.Must(t, writer.InvalidateTenant(promptly(t), "noisy"))
	wantFrom(t, reader, "acme", 100, "admin", cache.FromMemory)
	wantFrom(t, writer, "acme", 100, "admin", cache.FromRedis)
}

func TestAnUndeclaredVersionIsRefused(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		cfg.Versions = []cache.Version{"ConfigVersion"}
		n, ctx := s.start(cfg), promptly(t)
		wantErr(t, n.Bump(ctx, "acme", "PermissionsVersion"), cache.ErrUnknownVersion, "PermissionsVersion")
		wantErr(t, n.Bump(ctx, "acme", ""), cache.ErrUnknownVersion)
		wantErr(t, errOf(n.CurrentVersion(ctx, "acme", dictVersion)), cache.ErrUnknownVersion)
		echoTable(t, n, "Dict", dictVersion)
		fixture.Must(t, n.Bump(ctx, "acme", dictVersion))
		fixture.Must(t, n.Bump(ctx, "acme", "ConfigVersion"))
	})
}

func TestCurrentVersion(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		cfg.Versions = []cache.Version{dictVersion}
		n, ctx := s.start(cfg), promptly(t)
		seen := map[uint64]bool{0: true}
		wantNew := func(want bool, after error) {
			t.Helper()
			fixture.Must(t, after)
			v := currentVersion(t, n, "acme", cache.PermissionVersion)
			wantEqual(t, !seen[v], want)
			seen[v] = true
		}
		wantNew(true, nil)
		wantNew(false, n.Bump(ctx, "acme", dictVersion))
		wantNew(false, n.Bump(ctx, "other", cache.PermissionVersion))
		wantNew(false, n.Roles.Invalidate(ctx, "acme", 100))
		wantNew(true, n.Bump(ctx, "acme", cache.PermissionVersion))
		wantNew(true, n.InvalidateTenant(ctx, "acme"))
		wantNew(true, n.Bump(ctx, "acme", cache.PermissionVersion))
		if !cfg.SingleProcess {
			wantEqual(t, currentVersion(t, s.node(), "acme", cache.PermissionVersion), currentVersion(t, n, "acme", cache.PermissionVersion))
		}
	})
}

func TestALostVersionKeyBringsNoEntryBack(t *testing.T) {
	eachRevocation(t, func(t *testing.T, revoke func(*fixture.Node) error) {
		s := newSite(t)
		n := s.node()
		lose := func() {
			wantEqual(t, s.rdb.Del(t.Context(), "tenant:{acme}:PermissionVersion", "tenant:{acme}:@version").Val() > 0, true)
		}
		n.Want("acme", 100, "admin")
		s.db.Set("acme", 100, "viewer")
		fixture.Must(t, revoke(n))
		lose()
		n.Want("acme", 100, "viewer")

		// And the other way round: the keys are lost first.
		s.db.Set("acme", 100, "guest")
		lose()
		fixture.Must(t, revoke(n))
		n.Want("acme", 100, "guest")
		wantFrom(t, s.node(), "acme", 100, "guest", cache.FromRedis)
	})
}

func TestANewNodeAssumesNoVersion(t *testing.T) {
	t.Parallel()
	for name, trouble := range map[string]func(*redistest.Proxy){
		"slow":   func(p *redistest.Proxy) { p.Hold() },
		"failed": func(p *redistest.Proxy) { p.Cut() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			writer := s.node()
			writer.Want("acme", 100, "admin")
			s.db.Set("acme", 100, "viewer")
			bump(t, writer, "acme")

			n, link := s.linked(hastyConfig)
			trouble(link)
			wantFrom(t, n, "acme", 100, "viewer", cache.FromLoader)
			if v, err := n.CurrentVersion(t.Context(), "acme", cache.PermissionVersion); err == nil {
				t.Errorf("CurrentVersion gave %d without Redis", v)
			}
			link.Heal()
			n.Warm("acme", 100, "viewer")
		})
	}
}
