package codec_test

import (
	"database/sql"
	"encoding/json"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/tenantcache/tenantcache/internal/codec"
)

var (
	noon   = time.Date(2026, 3, 4, 12, 0, 0, 5, time.UTC)
	someID = uuid.MustParse("0f8fad5b-d9cb-469f-a165-70867728950e")
)

// survives checks that v comes back the same, that its copy is private, and
// that other readers of the encoding accept it.
func survives[V any](t *testing.T, c *codec.Codec[V], v V) {
	t.Helper()
	data := encode(t, c, v)
	held := decode(t, c, data)
	copied := c.Copy(&held)
	if !reflect.DeepEqual(held, v) || !reflect.DeepEqual(copied, v) || !c.Equal(&held, &copied) {
		t.Fatalf("encoded %#v\ndecoded %#v\ncopied %#v", v, held, copied)
	}
	if wreck(reflect.ValueOf(&copied)); !reflect.DeepEqual(held, v) {
		t.Fatalf("changing a copy changed the original to %#v", held)
	}
	if wreck(reflect.ValueOf(&held)); !reflect.DeepEqual(decode(t, c, data), v) {
		t.Fatal("changing a decoded value changed the data")
	}
	if text, err := codec.Describe(data); err != nil || !json.Valid(text) {
		t.Fatalf("Describe = %s, %v", text, err)
	}
	var raw msgpack.RawMessage
	if err := msgpack.Unmarshal([]byte(data[1:]), &raw); err != nil || len(raw) != len(data)-1 {
		t.Fatalf("msgpack read %d of %d bytes: %v", len(raw), len(data)-1, err)
	}
}

func comesBack[V any](t *testing.T, name string, values ...V) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		c := codecFor[V](t)
		for _, v := range append(values, *new(V)) {
			survives(t, c, v)
		}
	})
}

// level has a marshaler for display, which loses the value.
type level int

func (level) MarshalText() ([]byte, error) { return []byte("hidden"), nil }
func (*level) UnmarshalText([]byte) error  { return nil }

func TestValuesComeBack(t *testing.T) {
	t.Parallel()
	type deletedAt sql.NullTime
	type date time.Time
	type list []list
	type stamped struct {
		time.Time
		uuid.UUID
		*base
		Note string
	}
	type nulls struct {
		S sql.NullString
		I sql.NullInt64
		T sql.Null[[]int]
		D decimal.NullDecimal
	}
	type tagged struct {
		secret string `msgpack:"secret"`
		Hash   string `json:"-" msgpack:"hash,omitempty"`
	}
	comesBack(t, "int", math.MinInt64, int64(math.MaxInt64))
	comesBack(t, "uint", uint64(math.MaxUint64))
	comesBack(t, "empty struct", struct{}{})
	comesBack(t, "nil and empty slices", []int{}, []int{1})
	comesBack(t, "nil and empty maps", map[int]bool{}, map[int]bool{1: true})
	comesBack(t, "pointer to nil", new((*int)(nil)), new(new(0)))
	comesBack(t, "pointer to nil map", new(map[int]int))
	comesBack(t, "tree", menus(0, 3, 2, 2))
	comesBack(t, "pointer tree", menuNodes(menus(0, 3, 2, 2)), []*MenuNode{nil})
	comesBack(t, "recursive slice", list{{}, nil, {{}}})
	comesBack(t, "embedded", stamped{noon, someID, &base{1, "x"}, "sibling"})
	comesBack(t, "nulls", nulls{
		sql.NullString{String: "s", Valid: true}, sql.NullInt64{Int64: 3},
		sql.Null[[]int]{V: []int{1}, Valid: true}, decimal.NewNullDecimal(decimal.New(150, -2)),
	})
	comesBack(t, "named null", deletedAt{noon, true})
	comesBack(t, "named time", date(noon))
	comesBack(t, "tagged", tagged{"a", "b"})
	comesBack(t, "decimal", decimal.RequireFromString("-12345678901234567890.500"))
	comesBack(t, "big", new(big.Int).Lsh(big.NewInt(-3), 200), new(big.Int))
	comesBack(t, "raw JSON", json.RawMessage(`{ "a": 1 }`), json.RawMessage("{"))
	comesBack(t, "IP", net.ParseIP("10.0.0.1"), net.IP{10, 0, 0, 1})
	comesBack(t, "netip", map[netip.Addr]netip.Prefix{netip.MustParseAddr("fe80::1%eth0"): netip.MustParsePrefix("10.0.0.0/8"), {}: {}})
	comesBack(t, "URL", &url.URL{Scheme: "https", Host: "example.com", User: url.User("me")})
	comesBack(t, "display marshaler", level(3))
	comesBack(t, "compressed", listOf(5000, account))
	comesBack(t, "few strings", struct {
		A, B string
		Data []byte
	}{"a", "bc", make([]byte, 5000)})
}

func TestRandomValuesComeBack(t *testing.T) {
	t.Parallel()
	c := codecFor[Wide](t)
	var wg sync.WaitGroup
	for worker := range uint64(3) {
		wg.Go(func() {
			t.Run("worker", func(t *testing.T) {
				for i := range uint64(40) {
					survives(t, c, randomWide(worker*1000+i))
				}
			})
		})
	}
	wg.Wait()
}

func TestMarshalersGivePrivateCopies(t *testing.T) {
	t.Parallel()
	type sets struct {
		B binarySet
		T textSet
		G *gobSet
		J jsonSet
		M msgpackSet
		C customSet
		N *big.Int
	}
	fresh := func() sets {
		x := func() []byte { return []byte("x") }
		return sets{binarySet{x()}, textSet{x()}, &gobSet{x()}, jsonSet{x()}, msgpackSet{x()}, customSet{x()}, big.NewInt(7)}
	}
	c := codecFor[sets](t)
	survives(t, c, fresh())
	held := decode(t, c, encode(t, c, fresh()))
	v := c.Copy(&held)
	for _, items := range [][]byte{v.B.items, v.T.items, v.G.items, v.J.items, v.M.items, v.C.items} {
		items[0] = '!'
	}
	if v.N.SetInt64(8); !reflect.DeepEqual(held, fresh()) {
		t.Errorf("changing a copy changed the original to %v", held)
	}
	if c.Equal(&held, &v) {
		t.Error("the changed copy is still equal")
	}
}

func TestAppendLeavesNeighboursAlone(t *testing.T) {
	t.Parallel()
	c, want := codecFor[[][]int](t), [][]int{{1}, {}, {2}, {3}}
	held := decode(t, c, encode(t, c, want))
	for _, v := range [][][]int{c.Copy(&held), held} {
		for _, row := range v {
			_ = append(row, 9)
		}
		if !reflect.DeepEqual(v, want) {
			t.Errorf("after appends: %v", v)
		}
	}
}

func TestTimeKeepsInstantAndOffset(t *testing.T) {
	t.Parallel()
	c := codecFor[time.Time](t)
	for _, offset := range []int{0, 5*3600 + 2700, -8 * 3600, 14 * 3600, 1172, 20 * 3600} {
		want := time.Now().In(time.FixedZone("somewhere", offset))
		got := decode(t, c, encode(t, c, want))
		if _, gotOffset := got.Zone(); !got.Equal(want) || gotOffset != offset {
			t.Errorf("%v came back as %v", want, got)
		}
	}
}

func TestLeftOutFieldsAreZero(t *testing.T) {
	t.Parallel()
	type user struct {
		Name   string
		Hash   string `json:"-" msgpack:"-"`
		Notify func() `msgpack:"-"`
	}
	c := codecFor[user](t)
	data := encode(t, c, user{"ann", "secret", func() {}})
	if got := decode(t, c, data); !reflect.DeepEqual(got, user{Name: "ann"}) || data != encode(t, c, got) {
		t.Errorf("got %+v from %q", got, data)
	}
}

func TestMsgpackReadsTheEncoding(t *testing.T) {
	t.Parallel()
	var frame struct {
		Shape  []map[string]any
		Counts []int
		Body   []Role
	}
	err := msgpack.Unmarshal([]byte(encode(t, codecFor[[]Role](t), roles())[1:]), &frame)
	if err != nil || !reflect.DeepEqual(frame.Body, roles()) {
		t.Errorf("got %+v, %v", frame, err)
	}
}

func TestEqual(t *testing.T) {
	t.Parallel()
	c := codecFor[Wide](t)
	distinct := []Wide{
		{}, {Name: "a"}, {base: base{Name: "a"}}, {Bool: true}, {U16: 256}, {F32: 1}, {F64: math.NaN()},
		{At: noon}, {At: noon.In(time.FixedZone("", 3600))}, {Bytes: []byte{}}, {Bytes: []byte{0}}, {ID: someID},
		{Grid: [2][]int16{nil, {1}}}, {Strings: []string{"a"}}, {Strings: []string{"a", "a"}}, {Twice: new(*int)},
		{Labels: mapOf(20, label)}, {Labels: mapOf(21, label)}, {Labels: map[string]string{"a": ""}},
		{Labels: map[string]string{"b": ""}}, {Labels: map[string]string{"b": "b"}},
		{Any: 1}, {Any: 2}, {Any: int64(1)}, {Any: []any{math.NaN()}},
	}
	for i := range distinct {
		a := decode(t, c, encode(t, c, distinct[i]))
		for j := range distinct {
			if b := decode(t, c, encode(t, c, distinct[j])); c.Equal(&a, &b) != (i == j) {
				t.Errorf("Equal(%d, %d) = %v", i, j, i != j)
			}
		}
	}
}

func TestDescribe(t *testing.T) {
	t.Parallel()
	type row struct {
		ID     uuid.UUID `msgpack:"id"`
		At     time.Time
		Price  decimal.Decimal
		Big    *big.Int
		IP     net.IP
		Addr   netip.Addr
		Raw    json.RawMessage
		Blob   []byte
		Ratio  float64
		Extra  any
		Counts map[int]*[]string
		Next   *row
	}
	got, err := codec.Describe(encode(t, codecFor[row](t), row{
		someID, noon.In(time.FixedZone("", 3600)), decimal.New(150, -2), big.NewInt(7), net.IP{10, 0, 0, 1},
		netip.IPv6Loopback(), json.RawMessage(`{"a":1}`), []byte{0, 255}, math.NaN(),
		map[string]any{"k": []any{1, "菜\x1b"}}, map[int]*[]string{4: {"x"}}, nil,
	}))
	want := `{"id":"0f8fad5b-d9cb-469f-a165-70867728950e","At":"2026-03-04T13:00:00.000000005+01:00","Price":150e-2,` +
		`"Big":7,"IP":"10.0.0.1","Addr":"::1","Raw":{"a":1},"Blob":"0x00ff","Ratio":"NaN",` +
		`"Extra":{"k":[1,"菜\u001b"]},"Counts":{"4":["x"]},"Next":null}`
	if err != nil || string(got) != want {
		t.Errorf("got  %s, %v\nwant %s", got, err, want)
	}
}
