package codec_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tenantcache/tenantcache/internal/codec"
)

func refusal[V any]() error {
	_, err := codec.For[V]()
	return err
}

// login has a marshaler that would drop its hidden field without a word.
type login struct {
	attempts int
	Hash     string `json:"-"`
}

func (l login) MarshalBinary() ([]byte, error)  { return json.Marshal(l.attempts) }
func (l *login) UnmarshalBinary(b []byte) error { return json.Unmarshal(b, &l.attempts) }

func TestRefusals(t *testing.T) {
	t.Parallel()
	type user struct {
		Hash string `json:"-" msgpack:",omitempty"`
	}
	type team struct{ Members []*user }
	const leaveOut, keep = `msgpack:"-"`, `msgpack:"name"`
	wantError(t, refusal[team](), "team.Members[].Hash", `json:"-"`, leaveOut, keep)
	wantError(t, refusal[login](), "login.Hash", leaveOut, keep)
	wantError(t, refusal[struct{ age int }](), ".age is unexported", leaveOut, keep)
	wantError(t, refusal[struct{ sync.Mutex }](), ".Mutex.", leaveOut)
	wantError(t, refusal[struct{ F func() }](), ".F", "func", leaveOut)
	wantError(t, refusal[map[string]chan int](), "chan int")
	wantError(t, refusal[struct{ S fmt.Stringer }](), ".S", "interface")
	wantError(t, refusal[complex128](), "complex128")
	wantError(t, refusal[map[*int]int](), "keys of type *int")
	wantError(t, refusal[map[time.Time]int](), "keys of type time.Time")
	wantError(t, refusal[map[float64]int](), "keys of type float64")
	// The promoted marshaler covers only the embedded field.
	wantError(t, refusal[struct {
		time.Time
		note string
	}](), ".note is unexported")
}

func TestFingerprint(t *testing.T) {
	t.Parallel()
	seen := map[uint64]int{}
	for i, f := range []uint64{
		codecFor[struct{ A int32 }](t).Fingerprint(),
		codecFor[struct{ B int32 }](t).Fingerprint(),
		codecFor[struct{ A int64 }](t).Fingerprint(),
		codecFor[struct{ A uint32 }](t).Fingerprint(),
		codecFor[struct{ A *int32 }](t).Fingerprint(),
		codecFor[struct{ A []int32 }](t).Fingerprint(),
		codecFor[struct{ A [1]int32 }](t).Fingerprint(),
		codecFor[struct{ A [2]int32 }](t).Fingerprint(),
		codecFor[struct{ A, B int32 }](t).Fingerprint(),
		codecFor[struct{ B, A int32 }](t).Fingerprint(),
		codecFor[map[int]string](t).Fingerprint(),
		codecFor[map[string]int](t).Fingerprint(),
		codecFor[Menu](t).Fingerprint(),
		codecFor[MenuNode](t).Fingerprint(),
		codecFor[binarySet](t).Fingerprint(),
		codecFor[decimal.Decimal](t).Fingerprint(),
	} {
		if j, ok := seen[f]; ok {
			t.Errorf("types %d and %d share a fingerprint", j, i)
		}
		seen[f] = i
	}
	type renamed Role
	if codecFor[Role](t).Fingerprint() != codecFor[renamed](t).Fingerprint() {
		t.Error("renaming a type changed its fingerprint")
	}
	// Nodes of different builds must agree, or they never share an entry.
	if got := codecFor[[]Role](t).Fingerprint(); got != 0x125ddd3304648e81 {
		t.Errorf("fingerprint is now %#x", got)
	}
}

func TestImmutableValuesCopyForFree(t *testing.T) {
	type config struct {
		Name  string
		At    time.Time
		Price decimal.Decimal
		Addr  netip.Addr
		IDs   [2][16]byte
	}
	c, v := codecFor[config](t), &config{Name: "x"}
	if n := testing.AllocsPerRun(10, func() { c.Copy(v) }); c.Mutable() || n > 0 {
		t.Errorf("Mutable = %v, with %v allocations", c.Mutable(), n)
	}
	if !codecFor[[1]struct{ P *int }](t).Mutable() || !codecFor[binarySet](t).Mutable() || !codecFor[any](t).Mutable() {
		t.Error("a mutable type is not reported so")
	}
}
