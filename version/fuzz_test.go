package version_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tenantcache/tenantcache/internal/codec"
	"github.com/tenantcache/tenantcache/version"
)

// During a deploy, nodes of two releases read each other's changes. If this
// text has to change, old nodes must still understand the new one.
const goldenChanges = `tenant acme
version acme PermissionVersion
key acme UserRoles PermissionVersion 100
key acme Menu%20Tree Dict%3AV2 a%20b:7
tag acme role%3A12
tag %7B租户%7D%20%0A%25%40%23 角色
`

func TestChangeTextIsStable(t *testing.T) {
	t.Parallel()
	want := []version.Change{
		{
			Tenant: "acme", All: true, Versions: []string{"PermissionVersion"}, Tags: []string{"role:12"},
			Keys: []version.Key{
				{Table: "UserRoles", Version: "PermissionVersion", Text: "100"},
				{Table: "Menu Tree", Version: "Dict:V2", Text: "a%20b:7"},
			},
		},
		{Tenant: "{租户} \n%@#", Tags: []string{"角色"}},
	}
	if got := textOf(want); got != goldenChanges {
		t.Errorf("got\n%swant\n%s", got, goldenChanges)
	}
	if got, err := version.Parse(goldenChanges); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestALaterReleasesLineCoversItsTenant(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"range acme T 1 9\n", "version acme V more\n", "key acme T V 1 more\n", "tag acme %zz\n"} {
		got, err := version.Parse(line)
		if want := []version.Change{{Tenant: "acme", All: true}}; err == nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v; want the whole tenant and an error", line, got, err)
		}
	}
}

func textOf(changes []version.Change) string {
	var text []byte
	for _, c := range changes {
		text = c.Append(text)
	}
	return string(text)
}

func FuzzChangeRoundTrip(f *testing.F) {
	f.Add("acme", "beta", "PermissionVersion", "UserRoles", "100", "role:12", false)
	f.Add("a b", "a\ntenant b", "%", "T\r\n", "x y\n", "%41+ ", true)
	f.Add("\xff\x00", "租户", "{}", "@", strings.Repeat("k", 300), "\n", false)
	f.Fuzz(func(t *testing.T, tenant, other, name, table, key, tag string, all bool) {
		text, err := codec.KeyText(key)
		if err != nil || tenant == other || slices.Contains([]string{tenant, other, name, table, tag}, "") {
			return // refused before it gets this far
		}
		want := []version.Change{
			{Tenant: tenant, All: all, Versions: []string{name, table}, Keys: []version.Key{{Table: table, Version: name, Text: text}}},
			{Tenant: other, Tags: []string{tag, name}},
			{Tenant: tenant, All: true},
		}
		if got, err := version.Parse(textOf(want)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q: got %+v, %v; want %+v", textOf(want), got, err, want)
		}
	})
}

func FuzzParseAnyChanges(f *testing.F) {
	for _, text := range []string{goldenChanges, "", "\n", "tenant", "key a b c", "tag a %", "other a b\ntenant a"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		changes, err := version.Parse(text)
		named := 0
		for _, c := range changes {
			if named += c.Len(); c.Tenant == "" || c.Len() == 0 {
				t.Fatalf("%q gives the empty change %+v", text, c)
			}
		}
		if err == nil && text != "" && named == 0 {
			t.Fatalf("%q is dropped with no error", text)
		}
		if again, err := version.Parse(textOf(changes)); err != nil || !reflect.DeepEqual(again, changes) {
			t.Fatalf("%q gives %+v, but written out and read again %+v, %v", text, changes, again, err)
		}
	})
}
