package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/tenantredis"
	"github.com/tenantcache/tenantcache/internal/fixture"
)

func (d *deployment) keysOf(tenant string) int {
	return len(d.server.Client().Keys(d.t.Context(), "app:tenant:{"+tenant+"}:*").Val())
}

func TestPurge(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	d.warm("acme2", 100, "admin")
	raw := d.server.Client()
	fixture.Must(t, tenantredis.Scope(t.Context(), raw, tenantredis.Config{Prefix: "app:"}))
	var pairs []any
	for i := range 3000 {
		pairs = append(pairs, fmt.Sprint(i), "")
	}
	fixture.Must(t, raw.MSet(cache.WithTenant(t.Context(), "acme"), pairs...).Err())
	had, neighbours := d.keysOf("acme"), d.keysOf("acme2")

	piped := d.command("purge", "acme")
	piped.Stdin = strings.NewReader("yes\n")
	d.finish(piped).exits(exitUsage).says("not a terminal", "--yes")
	d.ok("purge", "acme", "--dry-run", "--yes").says("Raw data 3000 keys", "Table UserRoles 2 entries", "would remove about 3004 keys")
	d.ok("purge", "acme*", "--yes").says("has no keys")
	if d.node.Want("acme", 100, "admin"); d.keysOf("acme") != had {
		t.Fatal("keys were removed")
	}

	got := decoded[struct {
		Removed int
		Raw     int `json:"raw_keys"`
	}](d.ok("purge", "acme", "--yes", "--json").says("of about 3004 keys..."))
	if got.Removed != had || got.Raw != 3000 || d.keysOf("acme") != 0 || d.keysOf("acme2") != neighbours {
		t.Errorf("of %d keys: %+v, and %d are left", had, got, d.keysOf("acme"))
	}
	d.node.Want("acme", 100, "new")
}
