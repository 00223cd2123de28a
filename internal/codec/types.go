package codec

import (
	"encoding/json"
	"fmt"
	"reflect"
	"time"
	"unsafe"
)

// decimalName stands in for the type, which would otherwise be linked into
// every program.
const decimalName = "github.com/shopspring/decimal.Decimal"

func fullName(t reflect.Type) string { return t.PkgPath() + "." + t.Name() }

// holdsOnly reports whether t passes ok, or is made by arrays and structs of
// types that do.
func holdsOnly(t reflect.Type, ok func(reflect.Type) bool) bool {
	switch {
	case ok(t):
		return true
	case t.Kind() == reflect.Array:
		return holdsOnly(t.Elem(), ok)
	case t.Kind() != reflect.Struct:
		return false
	}
	for f := range t.Fields() {
		if !holdsOnly(f.Type, ok) {
			return false
		}
	}
	return true
}

func isScalar(t reflect.Type) bool { return t.Kind() <= reflect.Complex128 }

func isMapKey(t reflect.Type) bool {
	return t.Kind() <= reflect.Uint64 || t.Kind() == reflect.String || t.PkgPath() == "net/netip"
}

// isImmutable includes the types whose pointers lead to nothing that their
// methods change or hand out.
func isImmutable(t reflect.Type) bool {
	return isScalar(t) || isMapKey(t) || t == timeType || fullName(t) == decimalName
}

// dynamic is a type that an any may hold.
type dynamic struct {
	typ   reflect.Type
	unbox func(x any, to unsafe.Pointer)
	box   func(from unsafe.Pointer) any
}

func dynamicOf[T any]() dynamic {
	return dynamic{
		typ:   reflect.TypeFor[T](),
		unbox: func(x any, to unsafe.Pointer) { *(*T)(to) = x.(T) },
		box:   func(from unsafe.Pointer) any { return *(*T)(from) },
	}
}

// dynamics is searched in order. An index into it goes on the wire.
var dynamics = []dynamic{
	dynamicOf[string](), dynamicOf[float64](), dynamicOf[bool](),
	dynamicOf[map[string]any](), dynamicOf[[]any](),
	dynamicOf[int](), dynamicOf[int64](), dynamicOf[int32](), dynamicOf[int16](), dynamicOf[int8](),
	dynamicOf[uint](), dynamicOf[uint64](), dynamicOf[uint32](), dynamicOf[uint16](), dynamicOf[uint8](),
	dynamicOf[float32](), dynamicOf[json.Number](), dynamicOf[time.Time](),
	dynamicOf[[]byte](), dynamicOf[[]string](), dynamicOf[map[string]string](), dynamicOf[[]map[string]any](),
}

// choose returns the index in dynamics of the type of x, which is not nil.
func choose(x any) int {
	t := reflect.TypeOf(x)
	for i := range dynamics {
		if dynamics[i].typ == t {
			return i
		}
	}
	panic(failure{fmt.Errorf("an interface holds a %s, which would not come back as that type: declare the concrete type, or hold only JSON-like values", t)})
}
