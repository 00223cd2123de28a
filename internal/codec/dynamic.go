package codec

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"
	"unsafe"
)

// dynamic is a type that an any may hold.
type dynamic struct {
	typ reflect.Type
	box func(from unsafe.Pointer) any
}

func dynamicOf[T any]() dynamic {
	return dynamic{
		typ: reflect.TypeFor[T](),
		box: func(from unsafe.Pointer) any { return *(*T)(from) },
	}
}

// dynamics is searched in order. An index into it goes on the wire. Its
// mutable types each need a case in cloneAny.
var dynamics = []dynamic{
	dynamicOf[string](), dynamicOf[float64](), dynamicOf[bool](),
	dynamicOf[map[string]any](), dynamicOf[[]any](),
	dynamicOf[int](), dynamicOf[int64](), dynamicOf[int32](), dynamicOf[int16](), dynamicOf[int8](),
	dynamicOf[uint](), dynamicOf[uint64](), dynamicOf[uint32](), dynamicOf[uint16](), dynamicOf[uint8](),
	dynamicOf[float32](), dynamicOf[json.Number](), dynamicOf[time.Time](),
	dynamicOf[[]byte](), dynamicOf[[]string](), dynamicOf[map[string]string](), dynamicOf[[]map[string]any](),
}

var objectType = reflect.TypeFor[map[string]any]()

// unbox returns the index in dynamics of what the non-nil any at p holds, and
// its address, for reading only. The second word of an any is that address or,
// for a map, the map itself.
func unbox(p unsafe.Pointer) (choice int, held unsafe.Pointer) {
	t, word := reflect.TypeOf(*(*any)(p)), &(*[2]unsafe.Pointer)(p)[1]
	for i := range dynamics {
		if dynamics[i].typ != t {
			continue
		}
		if t.Kind() == reflect.Map {
			return i, unsafe.Pointer(word)
		}
		return i, *word
	}
	panic(failure{fmt.Errorf("an interface holds a %s, which would not come back as that type: declare the concrete type, or hold only JSON-like values", t)})
}

// cloneAny returns a deep copy of x and true, or x and false if it is immutable.
func cloneAny(x any) (any, bool) {
	switch x := x.(type) {
	case map[string]any:
		return cloneObject(x), true
	case []any:
		list := slices.Clone(x)
		for i, item := range x {
			list[i], _ = cloneAny(item)
		}
		return list, true
	case []map[string]any:
		list := slices.Clone(x)
		for i, item := range x {
			list[i] = cloneObject(item)
		}
		return list, true
	case []byte:
		return slices.Clone(x), true
	case []string:
		return slices.Clone(x), true
	case map[string]string:
		return maps.Clone(x), true
	}
	return x, false
}

func cloneObject(from map[string]any) map[string]any {
	to := maps.Clone(from)
	for key, item := range from {
		if item, fresh := cloneAny(item); fresh {
			to[key] = item
		}
	}
	return to
}
