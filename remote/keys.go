package remote

import (
	"fmt"
	"strings"

	"github.com/tenantcache/tenantcache/internal/escape"
	"github.com/tenantcache/tenantcache/version"
)

// Keyspace is an application's key prefix. Its methods are the key layout.
type Keyspace string

// NewKeyspace checks prefix. With no braces in it, the first brace of a key
// ends the prefix, so two applications never share a key.
func NewKeyspace(prefix string) (Keyspace, error) {
	if strings.ContainsAny(prefix, "{}") {
		return "", fmt.Errorf("prefix %q has a brace, which would change the cluster slot of its keys", prefix)
	}
	return Keyspace(prefix), nil
}

// Tenant returns the start of every key of a tenant.
func (k Keyspace) Tenant(tenant string) Root {
	return Root(string(k) + "tenant:{" + escape.String(tenant) + "}:")
}

// Common returns the start of the users' own keys that belong to no tenant.
func (k Keyspace) Common() string { return string(k) + "common:{@all}:" }

// Control returns the start of the keys and channels that nodes coordinate by.
func (k Keyspace) Control() string { return string(k) + "tenantcache:{control}" }

// Root is the start of one tenant's keys. Names are escaped, so the parts
// that begin with @ are out of their reach.
type Root string

// Wide returns the key of the tenant-wide version.
func (r Root) Wide() string { return string(r) + "@version" }

// Tags returns the key of the tenant's tag stamps.
func (r Root) Tags() string { return string(r) + "@tags" }

// Raw returns the start of the user's own keys. Stored data depends on it:
// it cannot change without a migration.
func (r Root) Raw() string { return string(r) + "@raw:" }

// Version returns the key of a named version.
func (r Root) Version(name string) string { return string(r) + escape.String(name) }

// Entry returns the key of an entry. text is already escaped.
func (r Root) Entry(table string, at version.Value, text string) string {
	return string(r) + escape.String(table) + ":" + string(at) + ":" + text
}

var globs = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`)

// Literal returns the SCAN pattern that matches s and nothing else.
func Literal(s string) string { return globs.Replace(s) }
