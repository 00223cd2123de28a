package codec_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/google/uuid"

	"github.com/tenantcache/tenantcache/internal/codec"
)

type query struct {
	Entity string
	Filter struct {
		Text   string
		active bool
	}
	Page int16
}

func newQuery(entity, text string, active bool, page int16) query {
	q := query{Entity: entity, Page: page}
	q.Filter.Text, q.Filter.active = text, active
	return q
}

func keysFor[K comparable](t testing.TB) *codec.Keys[K] {
	t.Helper()
	k, err := codec.KeysFor[K]()
	if err != nil {
		t.Fatal(err)
	}
	return k
}

// spells checks the text of key, and of the parts that an operator would type.
func spells[K comparable](t *testing.T, key K, want string, parts ...string) {
	t.Helper()
	k := keysFor[K](t)
	if got, err := k.Text(key); got != want || err != nil {
		t.Errorf("Text(%v) = %q, %v, want %q", key, got, err, want)
	}
	if got, err := codec.KeyText(parts...); got != want || err != nil {
		t.Errorf("KeyText(%q) = %q, %v, want %q", parts, got, err, want)
	}
	if own, _ := k.Own(key); own != key {
		t.Errorf("Own(%v) = %v", key, own)
	}
}

func TestKeyText(t *testing.T) {
	t.Parallel()
	spells(t, level(-5), "-5", "-5")
	spells(t, uint8(255), "255", "255")
	spells(t, uint64(math.MaxUint64), "18446744073709551615", "18446744073709551615")
	spells(t, "菜单 a:{b}#", "菜单%20a%3A%7Bb%7D%23", "菜单 a:{b}#")
	spells(t, someID, someID.String(), someID.String())
	spells(t, [3]byte{1, 2, 255}, "0102ff", "0102ff")
	spells(t, newQuery("user", "", true, -2), "user::true:-2", "user", "", "true", "-2")
	spells(t, struct{}{}, "")
	longest := strings.Repeat("x", 200)
	spells(t, longest, longest, longest)
	for _, long := range []string{longest + "x", strings.Repeat("x", codec.MaxKeyBytes)} {
		spells(t, long, fmt.Sprintf("#%x", sha256.Sum256([]byte(long))), long)
	}
}

func keyRefusal[K comparable]() error {
	_, err := codec.KeysFor[K]()
	return err
}

func TestKeyRefusals(t *testing.T) {
	t.Parallel()
	wantError(t, keyRefusal[float64](), "float64")
	wantError(t, keyRefusal[*int](), "*int")
	wantError(t, keyRefusal[any](), "interface")
	wantError(t, keyRefusal[[2]int](), "[2]int")
	wantError(t, keyRefusal[struct{ Since time.Time }](), ".Since is of type time.Time")
	if _, err := keysFor[string](t).Text(""); !errors.Is(err, codec.ErrEmptyKey) {
		t.Errorf("empty key: %v", err)
	}
	half := strings.Repeat("x", codec.MaxKeyBytes/2)
	if _, err := keysFor[query](t).Text(newQuery(half, half+"x", false, 0)); !errors.Is(err, codec.ErrKeyTooLarge) {
		t.Errorf("large key: %v", err)
	}
}

func TestKeyFingerprint(t *testing.T) {
	t.Parallel()
	if keysFor[struct{ A, B int }](t).Fingerprint() == keysFor[struct{ B, A int }](t).Fingerprint() ||
		keysFor[string](t).Fingerprint() == keysFor[int](t).Fingerprint() {
		t.Error("different shapes share a fingerprint")
	}
	if keysFor[uuid.UUID](t).Fingerprint() != keysFor[[16]byte](t).Fingerprint() {
		t.Error("a type's name changed its fingerprint")
	}
}

func TestOwnClonesStrings(t *testing.T) {
	t.Parallel()
	key := newQuery("user", "abc", true, 1)
	own, size := keysFor[query](t).Own(key)
	if size != 7 || unsafe.StringData(own.Filter.Text) == unsafe.StringData(key.Filter.Text) {
		t.Errorf("Own counted %d bytes, or shares a string", size)
	}
}

func TestKeyStaysOnTheStack(t *testing.T) {
	k, request := keysFor[query](t), []byte("user")
	allocs := testing.AllocsPerRun(100, func() {
		if _, err := k.Text(query{Entity: string(request)}); err != nil {
			t.Fatal(err)
		}
	})
	if allocs > 1 {
		t.Errorf("%v allocations", allocs)
	}
}

func FuzzKeysNeverCollide(f *testing.F) {
	f.Add("a:b", "c", "a", "b:c")
	f.Add("%3A", "", ":", "")
	f.Add("a", "b", "a", "b")
	f.Add(strings.Repeat("x", 300), "a", strings.Repeat("x", 300), "b")
	k := keysFor[query](f)
	f.Fuzz(func(t *testing.T, a, b, c, d string) {
		x, errX := k.Text(newQuery(a, b, false, 0))
		y, errY := k.Text(newQuery(c, d, false, 0))
		if errX == nil && errY == nil && (x == y) != (a == c && b == d) {
			t.Errorf("(%q, %q) is %q and (%q, %q) is %q", a, b, x, c, d, y)
		}
	})
}

func BenchmarkKeyText(b *testing.B) {
	k, key := keysFor[query](b), newQuery("user", "name like a", true, 3)
	for b.Loop() {
		if _, err := k.Text(key); err != nil {
			b.Fatal(err)
		}
	}
}
