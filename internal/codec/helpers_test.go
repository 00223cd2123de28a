package codec_test

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tenantcache/tenantcache/internal/codec"
)

func codecFor[V any](t testing.TB) *codec.Codec[V] {
	t.Helper()
	c, err := codec.For[V]()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func encode[V any](t testing.TB, c *codec.Codec[V], v V) string {
	t.Helper()
	data, err := c.Encode(v)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func decode[V any](t testing.TB, c *codec.Codec[V], data string) V {
	t.Helper()
	v, err := c.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// Types that marshal themselves, one for each pair of methods. Each hides
// something mutable.
type (
	binarySet  struct{ items []byte }
	textSet    struct{ items []byte }
	gobSet     struct{ items []byte }
	jsonSet    struct{ items []byte }
	msgpackSet struct{ items []byte }
	customSet  struct{ items []byte }
)

func (s binarySet) MarshalBinary() ([]byte, error)          { return s.items, nil }
func (s *binarySet) UnmarshalBinary(b []byte) error         { s.items = b; return nil }
func (s textSet) MarshalText() ([]byte, error)              { return s.items, nil }
func (s *textSet) UnmarshalText(b []byte) error             { s.items = b; return nil }
func (s *gobSet) GobEncode() ([]byte, error)                { return s.items, nil }
func (s *gobSet) GobDecode(b []byte) error                  { s.items = b; return nil }
func (s jsonSet) MarshalJSON() ([]byte, error)              { return json.Marshal(s.items) }
func (s *jsonSet) UnmarshalJSON(b []byte) error             { return json.Unmarshal(b, &s.items) }
func (s msgpackSet) MarshalMsgpack() ([]byte, error)        { return msgpack.Marshal(s.items) }
func (s *msgpackSet) UnmarshalMsgpack(b []byte) error       { return msgpack.Unmarshal(b, &s.items) }
func (s *customSet) EncodeMsgpack(e *msgpack.Encoder) error { return e.Encode(s.items) }
func (s *customSet) DecodeMsgpack(d *msgpack.Decoder) error { return d.Decode(&s.items) }

type base struct {
	ID   int32
	Name string
}

// Wide has a field of every sort that is walked by its structure.
type Wide struct {
	base
	Name     string // shadows base.Name
	Bool     bool
	I8       int8
	I16      int16
	I64      int64
	U8       uint8
	U16      uint16
	U32      uint32
	U64      uint64
	F32      float32
	F64      float64
	At       time.Time
	Bytes    []byte
	ID       [16]byte
	Grid     [2][]int16
	Empties  []struct{}
	Strings  []string
	Twice    **int
	ToSlice  *[]string
	Next     *Wide
	Children []Wide
	Labels   map[string]string
	Groups   map[int64][]string
	ByKey    map[base]*base
	Nested   map[string]map[uint8][]byte
	Any      any
	Object   map[string]any
}

func randomWide(seed uint64) (w Wide) {
	fill(rand.New(rand.NewPCG(seed, 0)), reflect.ValueOf(&w).Elem(), 3)
	return w
}

// fill gives v random content, with nil, empty and extreme values among it.
func fill(r *rand.Rand, v reflect.Value, depth int) {
	t := v.Type()
	part := func(t reflect.Type) reflect.Value {
		v := reflect.New(t).Elem()
		fill(r, v, depth-1)
		return v
	}
	switch k := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(r.Int64N(1<<38)-1<<37, r.Int64N(1e9)).UTC()))
	case k == reflect.Bool:
		v.SetBool(r.IntN(2) == 0)
	case v.CanInt():
		v.SetInt(int64(r.Uint64()) >> r.IntN(64))
	case v.CanUint():
		v.SetUint(r.Uint64() >> r.IntN(64))
	case v.CanFloat():
		v.SetFloat(r.NormFloat64())
	case k == reflect.String:
		v.SetString(strings.Repeat([]string{"a", "菜单", "\xff\x00"}[r.IntN(3)], r.IntN(1<<r.IntN(8))))
	case k == reflect.Struct:
		for _, f := range v.Fields() {
			fill(r, f, depth)
		}
	case k == reflect.Array:
		for i := range v.Len() {
			fill(r, v.Index(i), depth)
		}
	case depth == 0 || r.IntN(4) == 0:
	case k == reflect.Pointer:
		v.Set(part(t.Elem()).Addr())
	case k == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 0, 0))
		for range r.IntN(4) {
			v.Set(reflect.Append(v, part(t.Elem())))
		}
	case k == reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range r.IntN(4) {
			v.SetMapIndex(part(t.Key()), part(t.Elem()))
		}
	default:
		kinds := []any{
			"", 0.0, float32(0), true, 0, int8(0), int64(0), uint16(0), uint64(0), json.Number(""), time.Time{},
			[]any{}, map[string]any{}, []byte{}, []string{}, map[string]string{}, []map[string]any{},
		}
		depth++
		v.Set(part(reflect.TypeOf(kinds[r.IntN(len(kinds))])))
	}
}

// wreck destroys everything that can be reached from v.
func wreck(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() {
			wreck(v.Elem())
		}
	case reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() {
				wreck(value)
			}
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			wreck(v.Index(i))
		}
	case reflect.Map:
		for _, value := range v.Seq2() {
			wreck(value)
		}
		v.Clear()
	}
	if v.CanSet() {
		v.SetZero()
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}
