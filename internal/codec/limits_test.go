package codec_test

import (
	"errors"
	"math/big"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/shopspring/decimal"

	"github.com/tenantcache/tenantcache/internal/codec"
)

type link struct {
	Text string
	Next *link
}

func chain(n int) (head *link) {
	for range n {
		head = &link{Next: head}
	}
	return head
}

func encodeError[V any](t *testing.T, v V) error {
	t.Helper()
	_, err := codecFor[V](t).Encode(v)
	return err
}

func TestDepthAndCycles(t *testing.T) {
	t.Parallel()
	c := codecFor[*link](t)
	data := encode(t, c, chain(codec.MaxDepth))
	held := decode(t, c, data)
	if copied := c.Copy(&held); !c.Equal(&held, &copied) {
		t.Error("the deepest value differs from its copy")
	}
	if _, err := codec.Describe(data); err != nil {
		t.Error(err)
	}

	heavy := &link{Text: strings.Repeat("x", 1<<20)}
	heavy.Next = &link{Next: &link{Next: heavy}}
	forked := &MenuNode{}
	forked.Children = []*MenuNode{forked, forked}
	object, list := map[string]any{}, []any{nil}
	object["a"], object["b"], list[0] = object, object, list
	for name, err := range map[string]error{
		"chain": encodeError(t, chain(codec.MaxDepth+1)), "heavy": encodeError(t, heavy),
		"forked": encodeError(t, forked), "map": encodeError(t, object), "slice": encodeError(t, list),
	} {
		if !errors.Is(err, codec.ErrTooDeep) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSharedPartsCannotExplode(t *testing.T) {
	t.Parallel()
	v := &MenuNode{Name: strings.Repeat("x", 4096)}
	for range 60 {
		v = &MenuNode{Children: []*MenuNode{v, v}}
	}
	if err := encodeError(t, v); !errors.Is(err, codec.ErrTooLarge) {
		t.Error(err)
	}
}

type faulty struct{ when string }

var errFaulty = errors.New("faulty")

func (f faulty) MarshalText() ([]byte, error) {
	switch f.when {
	case "marshal":
		panic("boom")
	case "error":
		return nil, errFaulty
	}
	return []byte(f.when), nil
}

func (*faulty) UnmarshalText([]byte) error { panic("bang") }

func TestFailuresAreErrors(t *testing.T) {
	t.Parallel()
	wantError(t, encodeError(t, faulty{"marshal"}), "faulty", "boom")
	if err := encodeError(t, faulty{"error"}); !errors.Is(err, errFaulty) {
		t.Error(err)
	}
	c := codecFor[faulty](t)
	_, err := c.Decode(encode(t, c, faulty{"unmarshal"}))
	wantError(t, err, "faulty", "bang")
	wantError(t, encodeError(t, map[string]any{"a": []any{Role{}}}), "codec_test.Role", "concrete type")
	_, err = codecFor[int8](t).Decode(encode(t, codecFor[int](t), 300))
	wantError(t, err, "another type")
	_, err = codecFor[[]Menu](t).Decode(encode(t, codecFor[[]Role](t), roles()))
	wantError(t, err, "another type")
}

func TestCompressesOnlyWhatShrinks(t *testing.T) {
	t.Parallel()
	c, noise := codecFor[[]byte](t), make([]byte, 100_000)
	if n := len(encode(t, c, noise)); n > 10_000 {
		t.Errorf("zeros take %d bytes", n)
	}
	survives(t, c, make([]byte, 100_000))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	if !strings.HasSuffix(encode(t, c, noise), string(noise)) {
		t.Error("noise was not stored as it is")
	}
}

func memory() (stats runtime.MemStats) {
	runtime.ReadMemStats(&stats)
	return stats
}

// readAny checks what must hold whatever data is.
func readAny(t *testing.T, c *codec.Codec[Wide], data string) {
	t.Helper()
	_, describeErr := codec.Describe(data)
	v, err := c.Decode(data)
	for _, err := range []error{err, describeErr} {
		if err != nil && strings.Contains(err.Error(), "panicked") {
			t.Fatalf("%q: %v", data, err)
		}
	}
	if err != nil {
		return
	}
	copied, again := c.Copy(&v), decode(t, c, encode(t, c, v))
	if !c.Equal(&v, &copied) || !c.Equal(&v, &again) || c.Size(data) < 0 {
		t.Fatalf("%q decodes to a value that does not hold together", data)
	}
}

// Not parallel: it reads the process's allocation counter.
func TestDamageIsHarmless(t *testing.T) {
	c := codecFor[Wide](t)
	data := encode(t, c, Wide{Strings: []string{"a"}, Next: &Wide{}, Labels: mapOf(2, label), Any: document(1), Bytes: []byte{1}})
	for i := range len(data) {
		if _, err := c.Decode(data[:i]); err == nil {
			t.Fatalf("the first %d bytes decode", i)
		}
		// Huge counts, arrays and maps, and a nil.
		for _, damage := range []string{"\xce\x03\xff\xff\xff", "\xdd\x7f\xff\xff\xff", "\xdf\x00\xff\xff\xff", "\xc0"} {
			before := memory().TotalAlloc
			readAny(t, c, data[:i]+damage+data[i+1:])
			if used := memory().TotalAlloc - before; used > 1<<20 {
				t.Fatalf("%q at %d allocated %d bytes", damage, i, used)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	c := codecFor[Wide](f)
	for seed := range uint64(8) {
		f.Add(encode(f, c, randomWide(seed)))
	}
	f.Add(encode(f, c, Wide{Bytes: make([]byte, 70_000)}))
	f.Add(encode(f, codecFor[map[int]*big.Int](f), map[int]*big.Int{1: big.NewInt(2)}))
	f.Fuzz(func(t *testing.T, data string) { readAny(t, c, data) })
}

// Not parallel: it reads the size of the process's heap.
func TestSizeMatchesTheHeap(t *testing.T) {
	type blob struct {
		Name string
		Data []byte
	}
	checkSize(t, "string", label(1))
	checkSize(t, "roles", roles())
	checkSize(t, "menus", menus(0, 8, 5, 4))
	checkSize(t, "menu pointers", menuNodes(menus(0, 8, 5, 4)))
	checkSize(t, "numbers", listOf(1000, func(i int) int { return i }))
	checkSize(t, "compressed", listOf(3000, account))
	checkSize(t, "blob", blob{"name", make([]byte, 20_000)})
	checkSize(t, "JSON", listOf(20, document))
	checkSize(t, "decimals", listOf(100, func(i int) decimal.Decimal { return decimal.New(int64(i), -2) }))
	checkSize(t, "marshalers", listOf(20, func(int) binarySet { return binarySet{make([]byte, 100)} }))
	checkSize(t, "set", mapOf(100, func(int) struct{} { return struct{}{} }))
	checkSize(t, "large elements", mapOf(100, func(int) [200]byte { return [200]byte{} }))
	for _, n := range []int{0, 3, 9, 28, 100, 896, 1790, 5000} {
		checkSize(t, "map", mapOf(n, role))
	}
}

func checkSize[V any](t *testing.T, name string, v V) {
	t.Helper()
	live := func() float64 {
		runtime.GC()
		runtime.GC() // the second empties the pools
		return float64(memory().HeapAlloc)
	}
	c := codecFor[V](t)
	data := encode(t, c, v)
	decode(t, c, data) // so that the codec has made its scratch space
	size := float64(c.Size(data))
	held := make([]V, 1+int(2<<20/(size+50)))
	before := live()
	for i := range held {
		held[i] = decode(t, c, strings.Clone(data))
	}
	measured := (live() - before) / float64(len(held))
	runtime.KeepAlive([]any{held, v, data})
	if size < 0.8*measured || size > 1.2*measured {
		t.Errorf("%s: Size is %.0f, the heap grew by %.0f", name, size, measured)
	}
}
