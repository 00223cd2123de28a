package codec

import (
	"reflect"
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
