package cache_test

import (
	"testing"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// auditAll has every hit audited, and returns the findings.
func (w *world) auditAll() <-chan cache.Mismatch {
	found := make(chan cache.Mismatch, 1000)
	w.cfg.Audit = &cache.Audit{Rate: 1, Report: func(m cache.Mismatch) { found <- m }}
	return found
}

// readUntilReported keeps reading a user of acme until there is a finding.
func readUntilReported(t *testing.T, n *fixture.Node, uid int64, found <-chan cache.Mismatch) cache.Mismatch {
	t.Helper()
	redistest.Eventually(t, func() bool { readRoles(n, "acme", uid); return len(found) > 0 })
	return <-found
}

func TestAuditReportsAForgottenInvalidation(t *testing.T) {
	t.Parallel()
	role := func(v any) string {
		if v == nil {
			return ""
		}
		return v.([]fixture.Role)[0].Name
	}
	for name, c := range map[string]struct{ cached, written string }{
		"update": {"admin", "viewer"}, "delete": {"admin", ""}, "insert": {"", "viewer"},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, w *world) {
				found := w.auditAll()
				n := w.node()
				w.db.Set("acme", 7, c.cached)
				readRoles(n, "acme", 7)
				w.db.Set("acme", 7, c.written)

				m := readUntilReported(t, n, 7, found)
				if m.Tenant != "acme" || m.Table != "UserRoles" || m.Key != "7" || role(m.Cached) != c.cached || role(m.Loaded) != c.written {
					t.Errorf("got %+v", m)
				}
				if s := n.TenantStats("acme"); s.Mismatches == 0 || s.Audits < s.Mismatches {
					t.Errorf("got %+v", s)
				}
				if got := readRoles(n, "acme", 7); c.written != "" && got.is(c.written) {
					t.Error("the audit changed the entry")
				}
			})
		})
	}
}

func TestAuditDoesNotReportAWriteThatIsInvalidated(t *testing.T) {
	eachRevocation(t, func(t *testing.T, w *world, revoke func(*fixture.Node)) {
		found := w.auditAll()
		a, b := w.pair(tagByRole)
		fixture.Must(t, a.InvalidateTenant(t.Context(), "other")) // the first waits out a lease
		w.db.Set("acme", 101, "guest")
		b.Want("acme", 100, "admin")

		// The audit comes between the commit and its invalidation.
		w.db.Set("acme", 100, "viewer")
		b.Want("acme", 100, "admin")
		redistest.Eventually(t, func() bool { return b.TenantStats("acme").Audits > 0 })
		revoke(a)

		// A real fault, made later, marks the end of the wait.
		b.Want("acme", 101, "guest")
		w.db.Set("acme", 101, "forgotten")
		if m := readUntilReported(t, b, 101, found); m.Key != "101" {
			t.Errorf("reported %+v", m)
		}
	})
}

func TestAuditIgnoresEqualValuesAndFailedLoads(t *testing.T) {
	t.Parallel()
	w := inProcess(t)
	found := w.auditAll()
	n := w.node()
	w.db.Set("acme", 101, "guest")
	n.Want("acme", 101, "guest")
	redistest.Eventually(t, func() bool { n.Want("acme", 100, "admin"); return n.TenantStats("acme").Audits > 0 })
	w.db.Fail(errDatabase)
	loads := w.db.Loads()
	redistest.Eventually(t, func() bool { n.Want("acme", 100, "admin"); return w.db.Loads() > loads })

	w.db.Fail(nil)
	w.db.Set("acme", 101, "forgotten")
	if m := readUntilReported(t, n, 101, found); m.Key != "101" {
		t.Errorf("reported %+v", m)
	}
}
