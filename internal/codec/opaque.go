package codec

import (
	"bytes"
	"encoding"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
)

// opaque is a pair of methods by which a type marshals itself. Both are given
// a pointer to the value.
type opaque struct {
	name      string
	msgpack   bool
	has       [2]reflect.Type
	marshal   func(v any) ([]byte, error)
	unmarshal func(v any, data []byte) error
}

func methods[M, U any](name string, marshal func(M) ([]byte, error), unmarshal func(U, []byte) error) *opaque {
	return &opaque{
		name:      name,
		msgpack:   name == "msgpack",
		has:       [2]reflect.Type{reflect.TypeFor[M](), reflect.TypeFor[U]()},
		marshal:   func(v any) ([]byte, error) { return marshal(v.(M)) },
		unmarshal: func(v any, data []byte) error { return unmarshal(v.(U), data) },
	}
}

var textMethods = methods("text", encoding.TextMarshaler.MarshalText, encoding.TextUnmarshaler.UnmarshalText)

// opaques is in order of preference: binary forms tend to lose the least.
var opaques = []*opaque{
	methods("msgpack",
		func(v msgpack.CustomEncoder) ([]byte, error) { return msgpack.Marshal(v) },
		func(v msgpack.CustomDecoder, data []byte) error {
			return v.DecodeMsgpack(msgpack.NewDecoder(bytes.NewReader(data)))
		}),
	methods("msgpack", msgpack.Marshaler.MarshalMsgpack, msgpack.Unmarshaler.UnmarshalMsgpack),
	methods("binary", encoding.BinaryMarshaler.MarshalBinary, encoding.BinaryUnmarshaler.UnmarshalBinary),
	methods("gob", gob.GobEncoder.GobEncode, gob.GobDecoder.GobDecode),
	textMethods,
	methods("json", json.Marshaler.MarshalJSON, json.Unmarshaler.UnmarshalJSON),
}

// opaqueFor returns the methods that cover the whole of t, or nil.
func opaqueFor(t reflect.Type) *opaque {
	if t.PkgPath() == "net/netip" {
		return textMethods // as exact as its binary form, and readable
	}
	for _, o := range opaques {
		if covers(t, o.has[0]) && covers(t, o.has[1]) {
			return o
		}
	}
	return nil
}

// covers distrusts a method that an embedded field also has: if promoted, it
// would drop the other fields, and reflection cannot tell whether it is.
func covers(t, method reflect.Type) bool {
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if f.Anonymous && (f.Type.Implements(method) || reflect.PointerTo(f.Type).Implements(method)) {
				return false
			}
		}
	}
	return reflect.PointerTo(t).Implements(method)
}

// value returns the value at p, for the paths where speed matters less.
func (n *node) value(p unsafe.Pointer) reflect.Value { return reflect.NewAt(n.typ, p).Elem() }

// isZero lets a zero value bypass its marshaler, which may not expect one.
func (n *node) isZero(p unsafe.Pointer) bool {
	for _, b := range unsafe.Slice((*byte)(p), n.size) {
		if b != 0 {
			return n.value(p).IsZero() // padding may hold anything
		}
	}
	return true
}

func (n *node) marshal(p unsafe.Pointer) []byte {
	defer n.blame()
	data, err := n.opaque.marshal(reflect.NewAt(n.typ, p).Interface())
	if err != nil {
		fail(fmt.Errorf("marshalling %s: %w", n.typ, err))
	}
	return data
}

// unmarshal fills the zero value at p. The method gets bytes of its own, in
// case it keeps or changes them, and so does the value, in case it points into
// itself: p may be a scratch cell.
func (n *node) unmarshal(p unsafe.Pointer, data []byte) {
	defer n.blame()
	v := reflect.New(n.typ)
	if err := n.opaque.unmarshal(v.Interface(), bytes.Clone(data)); err != nil {
		fail(fmt.Errorf("unmarshalling %s: %w", n.typ, err))
	}
	n.value(p).Set(v.Elem())
}

// blame names the type whose method panicked.
func (n *node) blame() {
	switch r := recover().(type) {
	case nil:
	case failure:
		panic(r)
	default:
		fail(fmt.Errorf("the %s marshaler of %s panicked: %v", n.opaque.name, n.typ, r))
	}
}

var bigIntType = reflect.TypeFor[big.Int]()

// remake replaces the value at p by a private copy. Following its unexported
// pointers instead would break those that are compared by identity.
func (n *node) remake(p unsafe.Pointer) {
	switch {
	case n.isZero(p):
	case n.typ == bigIntType:
		*(*big.Int)(p) = *new(big.Int).Set((*big.Int)(p))
	default:
		n.unmarshal(p, n.marshal(p))
	}
}
