package main

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

type inspected struct {
	Key, State, Reason string
	Versions, Tags     []string
	Loading, Absent    bool
	Left               float64 `json:"left_ms"`
	StaleLeft          float64 `json:"stale_left_ms"`
	Value              json.RawMessage
}

func (d *deployment) inspect(args ...string) []inspected {
	d.t.Helper()
	return decoded[struct{ Entries []inspected }](d.ok(append([]string{"inspect", "--json", "acme"}, args...)...)).Entries
}

func TestInspectShowsAnEntryAndChangesNothing(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	_, _ = d.node.Roles.GetOrCreate(t.Context(), "acme", 7) // absent
	fixture.Must(t, d.node.Close())
	writes := d.server.Info("rdb_changes_since_last_save")

	got := d.inspect("UserRoles", "100", "7", "8")
	if e := got[0]; e.State != "valid" || string(e.Value) != `[{"Name":"admin","Perms":["acme:admin"]}]` || e.Loading ||
		!slices.Equal(e.Versions, []string{"PermissionVersion"}) || !slices.Equal(e.Tags, []string{"role:admin"}) ||
		e.Left < 25*60e3 || e.Left > 30*60e3 || e.StaleLeft != 0 {
		t.Errorf("got %+v", e)
	}
	if !got[1].Absent || got[1].State != "valid" || got[2].State != "missing" {
		t.Errorf("got %+v", got[1:])
	}
	d.ok("inspect", "acme", "UserRoles", "100", "7").says("Version PermissionVersion (", "Tags role:admin", "Time left 2", `"acme:admin"`, "found no row")
	d.ok("inspect", "acme", "UserRoles").says("3 entries", "100 101 7")
	d.ok("inspect", "acme", "Roles", "100").says("no entry of table Roles", "UserRoles", "State missing")
	d.ok("inspect", "acm").says(`tenant acm has no keys under prefix "app:"`)
	d.run("inspect", "acme", "UserRoles", "100", "--version", "Typo").exits(exitFailed).says("it has: PermissionVersion")
	tenant := decoded[struct {
		Versions []string
		Tables   map[string]int
	}](d.ok("inspect", "acme", "--json"))
	if !slices.Equal(tenant.Versions, []string{"PermissionVersion"}) || !maps.Equal(tenant.Tables, map[string]int{"UserRoles": 3}) {
		t.Errorf("got %+v", tenant)
	}
	if after := d.server.Info("rdb_changes_since_last_save"); writes == "" || after != writes {
		t.Errorf("Redis counted %s writes before, and %s after", writes, after)
	}
}

func TestInspectAgreesWithARead(t *testing.T) {
	t.Parallel()
	ctx := context.Background()
	for why, spoil := range map[string]func(*deployment) error{
		"invalidated: its version was bumped": func(d *deployment) error { return d.node.Bump(ctx, "acme", cache.PermissionVersion) },
		"invalidated: the whole tenant":       func(d *deployment) error { return d.node.InvalidateTenant(ctx, "acme") },
		"invalidated: by tag role:admin":      func(d *deployment) error { return d.node.InvalidateTags(ctx, "acme", "role:admin", "x") },
		"missing: ":                           func(d *deployment) error { return d.node.Roles.Invalidate(ctx, "acme", 100) },
		"valid: ":                             func(d *deployment) error { return d.node.InvalidateTags(ctx, "acme", "role:guest") },
		"invalidated: Redis lost or pruned":   func(d *deployment) error { return d.server.Client().Del(ctx, "app:tenant:{acme}:@tags").Err() },
		"invalidated: Redis has restarted": func(d *deployment) error {
			defer d.server.Restart()
			return d.server.Client().Save(ctx).Err()
		},
		"damaged: ": func(d *deployment) error {
			rdb := d.server.Client()
			return rdb.Append(ctx, rdb.Keys(ctx, "*:100").Val()[0], "!").Err()
		},
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			d := deploy(t)
			fixture.Must(t, spoil(d))
			if e := d.inspect("UserRoles", "100")[0]; !strings.HasPrefix(e.State+": "+e.Reason, why) {
				t.Errorf("got %+v", e)
			}
			role := "new"
			if why == "valid: " {
				role = "admin"
			}
			d.start(d.server.Client(), time.Minute).Warm("acme", 100, role)
			if e := d.inspect("UserRoles", "100")[0]; e.State != "valid" || !strings.Contains(string(e.Value), role) {
				t.Errorf("after a read: %+v", e)
			}
		})
	}
}

func TestInspectShowsAnExpiredEntryAndAClaim(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	table := fixture.Define(t, d.node.Cache, fixture.Spec{Name: "Short", TTL: time.Millisecond, StaleOnError: time.Hour, Load: d.db.Load})
	_, err := table.GetOrCreate(t.Context(), "acme", 100)
	fixture.Must(t, err)
	if e := d.inspect("Short", "100")[0]; e.State != "expired" || e.Left != 0 || e.StaleLeft < 50*60e3 || e.Loading {
		t.Errorf("got %+v", e)
	}

	stall := d.db.StallNext()
	defer stall.Release()
	go func() { _, _ = table.GetOrCreate(t.Context(), "acme", 100) }() // ends with the test
	<-stall.Reached
	redistest.Eventually(t, func() bool { e := d.inspect("Short", "100")[0]; return e.Loading && e.State == "expired" })
}
