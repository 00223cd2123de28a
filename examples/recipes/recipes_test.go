package recipes_test

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/glebarez/sqlite" // also registers the database/sql driver
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/cachetest"
	"github.com/tenantcache/tenantcache/examples/recipes"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// twoNodes builds a recipe on each of two nodes that share db.
func twoNodes[DB, R any](t *testing.T, build func(*cache.Cache, DB) (R, error), db DB) (a, b R) {
	nodes := cachetest.Nodes(t, 2)
	a, errA := build(nodes[0], db)
	b, errB := build(nodes[1], db)
	check(t, errors.Join(errA, errB))
	return a, b
}

func openSQL(t *testing.T) *sql.DB {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "test.db"))
	check(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func TestSQL(t *testing.T) {
	t.Parallel()
	db, ctx := openSQL(t), t.Context()
	_, err := db.ExecContext(ctx, `CREATE TABLE members (tenant, id, role);
		INSERT INTO members VALUES ('acme', 1, 'owner'), ('acme', 2, 'member'), ('globex', 1, 'owner'), ('globex', 3, 'member')`)
	check(t, err)
	a, b := twoNodes(t, recipes.NewMembers, db)
	want := func(tenant cache.Tenant, roles map[int64]string) {
		t.Helper()
		if got, err := b.Roles.GetOrCreateMany(ctx, tenant, []int64{1, 2, 3}); err != nil || !reflect.DeepEqual(got, roles) {
			t.Fatalf("%s: got %v, %v; want %v", tenant, got, err, roles)
		}
	}

	if err := a.HandOver(ctx, "acme", 1, 3); !errors.Is(err, cache.ErrUpdateFailed) || !errors.Is(err, sql.ErrNoRows) {
		t.Fatalf("handing over to another tenant's user: %v", err)
	}
	want("acme", map[int64]string{1: "owner", 2: "member"})
	check(t, a.HandOver(ctx, "acme", 1, 2))
	want("acme", map[int64]string{1: "member", 2: "owner"})
	want("globex", map[int64]string{1: "owner", 3: "member"})
}

func TestGORM(t *testing.T) {
	t.Parallel()
	db, err := gorm.Open(sqlite.Dialector{Conn: openSQL(t)}, &gorm.Config{Logger: logger.Discard})
	check(t, err)
	check(t, db.AutoMigrate(&recipes.Account{}, &recipes.Grant{}))
	alice := recipes.Account{Tenant: "acme", Name: "Alice", Grants: []recipes.Grant{{Permission: "billing"}}}
	check(t, db.Create(&alice).Error)
	a, b := twoNodes(t, recipes.NewAccounts, db)
	ctx := t.Context()

	loaded, err := a.ByID.GetOrCreate(ctx, "acme", alice.ID)
	if err != nil || !loaded.CreatedAt.Equal(alice.CreatedAt) || len(loaded.Grants) != 1 {
		t.Fatalf("loaded %+v, %v; want %+v", loaded, err, alice)
	}
	for _, source := range []cache.Source{cache.FromRedis, cache.FromMemory} {
		if got, err := b.ByID.Read(ctx, "acme", alice.ID); err != nil || got.Source != source || !reflect.DeepEqual(got.Value, loaded) {
			t.Fatalf("got %+v, %v; want %+v from %s", got, err, loaded, source)
		}
	}
	if _, err := b.ByID.GetOrCreate(ctx, "globex", alice.ID); !errors.Is(err, cache.ErrNotFound) {
		t.Errorf("another tenant's read: %v", err)
	}
	if err := a.Delete(ctx, "globex", alice.ID); !errors.Is(err, gorm.ErrRecordNotFound) {
		t.Errorf("another tenant's delete: %v", err)
	}

	check(t, a.Delete(ctx, "acme", alice.ID))
	var grants int64
	check(t, db.Model(&recipes.Grant{}).Count(&grants).Error)
	if _, err := b.ByID.GetOrCreate(ctx, "acme", alice.ID); !errors.Is(err, cache.ErrNotFound) || grants != 0 {
		t.Errorf("after the delete: %v, and %d grants", err, grants)
	}
}

func TestChi(t *testing.T) {
	t.Parallel()
	answered, built, queue := make(chan struct{}), make(chan recipes.Job, 1), make(chan recipes.Job, 1)
	s := &recipes.Reports{
		Cache: cachetest.New(t),
		Session: func(_ context.Context, token string) cache.Tenant {
			return map[string]cache.Tenant{"a": "acme", "g": "globex"}[token]
		},
		Build: func(ctx context.Context, report string) {
			if <-answered; ctx.Err() != nil {
				t.Error("the work ended with its request")
			}
			built <- recipes.Job{Tenant: cache.TenantFrom(ctx), Report: report}
		},
		Enqueue: func(_ context.Context, job recipes.Job) error { queue <- job; return nil },
	}
	post := func(path, cookie string, status int) {
		t.Helper()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, path, nil)
		r.Header.Set("Cookie", cookie)
		if s.Router().ServeHTTP(w, r); w.Code != status {
			t.Fatalf("%s with %q: got %d, want %d", path, cookie, w.Code, status)
		}
	}
	post("/reports/sales/now", "", http.StatusForbidden)
	post("/reports/sales/now", "session=expired", http.StatusForbidden)
	post("/reports/sales/now", "session=a", http.StatusAccepted)
	post("/reports/stock/later", "session=g", http.StatusAccepted)

	close(answered)
	first := <-built
	check(t, s.Work(t.Context(), <-queue))
	if got := []recipes.Job{first, <-built}; !slices.Equal(got, []recipes.Job{{"acme", "sales"}, {"globex", "stock"}}) {
		t.Errorf("built %v", got)
	}
	if err := s.Work(cache.WithTenant(t.Context(), "acme"), recipes.Job{}); !errors.Is(err, cache.ErrNoTenant) {
		t.Errorf("a job with no tenant: %v", err)
	}
}

type policies struct {
	of    map[cache.Tenant]*recipes.Policy
	loads int
}

func (p *policies) Policy(_ context.Context, t cache.Tenant) (recipes.Policy, error) {
	p.loads++
	return *p.of[t], nil
}

func (p *policies) RemoveRole(_ context.Context, t cache.Tenant, subject, role string) error {
	p.of[t].Roles = slices.DeleteFunc(p.of[t].Roles, func(g []string) bool { return g[0] == subject && g[1] == role })
	return nil
}

func TestCasbin(t *testing.T) {
	t.Parallel()
	admins := func(action string) *recipes.Policy {
		return &recipes.Policy{Permissions: [][]string{{"role:admin", "invoices", action}}, Roles: [][]string{{"user:100", "role:admin"}}}
	}
	store := &policies{of: map[cache.Tenant]*recipes.Policy{"acme": admins("write"), "globex": admins("read"), "new": {}}}
	a, b := twoNodes(t, recipes.NewAuthorizer, recipes.PolicyStore(store))
	want := func(tenant cache.Tenant, action string, allowed bool) {
		t.Helper()
		got, err := b.Allowed(t.Context(), tenant, recipes.Request{Subject: "user:100", Object: "invoices", Action: action})
		if err != nil || got != allowed {
			t.Fatalf("%s in %s: got %v, %v", action, tenant, got, err)
		}
	}
	want("acme", "write", true)
	want("acme", "read", false)
	want("globex", "write", false)
	want("new", "write", false)
	check(t, a.Revoke(t.Context(), "acme", "user:100", "role:admin"))
	want("acme", "write", false)
	want("globex", "read", true)
	if store.loads != 4 {
		t.Errorf("%d loads of policies, want one for each tenant and one after the revocation", store.loads)
	}
}
