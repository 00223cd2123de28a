package remote_test

import (
	"encoding/binary"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/tenantcache/tenantcache/internal/codec"
	"github.com/tenantcache/tenantcache/remote"
	"github.com/tenantcache/tenantcache/version"
)

const someVersion = "1700000000000000"

// A keyInput is all that users can put into a key.
type keyInput struct{ prefix, tenant, name, key string }

// keys returns each Redis key that in leads to, with the input that it must
// stand for alone. It is nil for input that the cache refuses.
func (in keyInput) keys() map[string][]string {
	space, err := remote.NewKeyspace(in.prefix)
	text, keyErr := codec.KeyText(in.key)
	if err != nil || keyErr != nil || in.tenant == "" || version.CheckName(in.name) != nil {
		return nil
	}
	root := space.Tenant(in.tenant)
	return map[string][]string{
		root.Wide():                            {in.prefix, in.tenant, "wide"},
		root.Tags():                            {in.prefix, in.tenant, "tags"},
		root.Raw() + in.key:                    {in.prefix, in.tenant, "raw", in.key},
		root.Version(in.name):                  {in.prefix, in.tenant, "version", in.name},
		root.Entry(in.name, someVersion, text): {in.prefix, in.tenant, "entry", in.name, in.key},
	}
}

func FuzzNoTwoInputsShareAKey(f *testing.F) {
	for _, pair := range [][2]keyInput{
		{{"", "x:y", "T", "z"}, {"", "x", "T", "y:z"}},
		{{"", "t1", "T", "k"}, {"", "t10", "T", "k"}},
		{{"", "a}:T", "U", "k"}, {"", "a", "T}:U", "k"}},
		{{"", "a", "T", "k"}, {"", "a", "T:" + someVersion + ":k", "k"}},
		{{"", "a", "@version", "k"}, {"", "a", "@tags", "k"}},
		{{"", "a", "@raw", "k"}, {"", "a", "T", someVersion + ":k"}},
		{{"", "%3A", "T", "k"}, {"", ":", "T", "k"}},
		{{"tenant:", "a", "T", "k"}, {"", "tenant:a", "T", "k"}},
		{{"", "}", "T", "k"}, {"app:", "{租户} \n", "T", strings.Repeat("long", 100)}},
	} {
		a, b := pair[0], pair[1]
		f.Add(a.prefix, a.tenant, a.name, a.key, b.prefix, b.tenant, b.name, b.key)
	}
	f.Fuzz(func(t *testing.T, prefix, tenant, name, key, prefix2, tenant2, name2, key2 string) {
		a, b := keyInput{prefix, tenant, name, key}, keyInput{prefix2, tenant2, name2, key2}
		ofA, ofB := a.keys(), b.keys()
		if ofA == nil {
			return
		}
		if len(ofA) != 5 {
			t.Fatalf("two kinds of key are the same: %q", ofA)
		}
		for k, meaning := range ofA {
			if other, shared := ofB[k]; shared && !slices.Equal(meaning, other) {
				t.Fatalf("%q stands for both %q and %q", k, meaning, other)
			}
			// Chance seldom finds a collision. That a key can be read back rules one out.
			if got := readKey(k); !slices.Equal(got, meaning) && (len(got) != 5 || !strings.HasPrefix(got[4], "#") || !slices.Equal(got[:4], meaning[:4])) {
				t.Fatalf("%q reads as %q, not %q", k, got, meaning)
			}
			if !strings.HasPrefix(k, string(remote.Keyspace(prefix).Tenant(tenant))) {
				t.Fatalf("%q is outside its tenant's root", k)
			}
			if ofB == nil {
				continue
			}
			other := remote.Keyspace(prefix2)
			foreign := []string{other.Control(), other.Common()}
			if prefix != prefix2 || tenant != tenant2 {
				foreign = append(foreign, string(other.Tenant(tenant2)))
			}
			for _, root := range foreign {
				if strings.HasPrefix(k, root) {
					t.Fatalf("%q is under %q, which is not its tenant's", k, root)
				}
			}
		}
	})
}

// readKey takes a key apart. It finds the tenant as Redis finds the hash tag, so
// a tenant's keys that read right share a slot. A hashed key stays hashed.
func readKey(key string) []string {
	undo := func(s string) string {
		s, _ = url.PathUnescape(s) // "" on an error, which matches no input
		return s
	}
	start, rest, _ := strings.Cut(key, "{")
	tag, rest, _ := strings.Cut(rest, "}")
	prefix, ok := strings.CutSuffix(start, "tenant:")
	parts := strings.SplitN(rest, ":", 3)
	if !ok || tag == "" || len(parts) < 2 || parts[0] != "" {
		return nil
	}
	owner := []string{prefix, undo(tag)}
	switch {
	case rest == ":@version":
		return append(owner, "wide")
	case rest == ":@tags":
		return append(owner, "tags")
	case len(parts) == 2:
		return append(owner, "version", undo(parts[1]))
	case parts[1] == "@raw":
		return append(owner, "raw", parts[2])
	}
	return append(owner, "entry", undo(parts[1]), undo(strings.TrimPrefix(parts[2], someVersion+":")))
}

func FuzzEntryRoundTripAndDamage(f *testing.F) {
	f.Add(uint64(1), uint64(2), int64(3), int64(4), int64(5), int64(0), int64(0), "", false, "value", uint(0), byte(1))
	f.Add(uint64(1), uint64(2), int64(-3), int64(4), int64(5), int64(6), int64(7), "a,,角色", true, "", uint(1), byte(2))
	f.Add(uint64(0), uint64(0), int64(0), int64(0), int64(0), int64(1), int64(0), "", false, "C", uint(66), byte(255))
	f.Fuzz(func(t *testing.T, fingerprint, wide uint64, loaded, expires, discard, tagSet, tagClock int64,
		tags string, absent bool, value string, at uint, flip byte,
	) {
		want := remote.Stored{
			Fingerprint: fingerprint, Wide: wide, Loaded: loaded, Expires: expires, Discard: discard, Absent: absent, Value: value,
		}
		if tagSet != 0 {
			want.TagSet, want.TagClock = tagSet, tagClock
			if tags != "" { // cut to within the cache's limits on tags
				want.Tags = strings.Split(tags[:min(len(tags), 1024)], ",")
			}
		}
		data := want.Encode()
		if got, err := remote.Decode(string(data)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}

		at %= uint(len(data))
		flipped := slices.Clone(data)
		flipped[at] ^= max(flip, 1)
		for how, damaged := range map[string]string{
			"changed": string(flipped), "cut short": string(data[:at]), "lengthened": string(append(data, flip)),
		} {
			if got, err := remote.Decode(damaged); err == nil {
				t.Fatalf("an entry %s at byte %d decodes as %+v", how, at, got)
			}
		}
	})
}

func FuzzDecodeAnyEntry(f *testing.F) {
	tagged := (&remote.Stored{TagSet: 1, Tags: []string{"a", "bc"}, Value: "v"}).Encode()
	for _, size := range []int{0, 10, 50, 60, 67, 69, 72, len(tagged)} {
		f.Add(tagged[:size])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = remote.Decode(string(data))
		if len(data) < 10 {
			return
		}
		// Again with a good checksum, which chance would never get past.
		data = slices.Clone(data)
		binary.LittleEndian.PutUint64(data[2:], xxhash.Sum64(data[10:])+uint64(data[1]))
		got, err := remote.Decode(string(data))
		if err == nil && (len(got.Encode()) > len(data) || 2*len(got.Tags) > len(data) || !strings.HasSuffix(string(data), got.Value)) {
			t.Fatalf("%q decodes as %+v, which it does not hold", data, got)
		}
	})
}
