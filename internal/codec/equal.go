package codec

import (
	"bytes"
	"cmp"
	"reflect"
	"time"
	"unsafe"
)

func (w *walker) equal(n *node, a, b unsafe.Pointer) bool {
	switch n.kind {
	case kindBool, kindInt, kindUint, kindByteArray:
		return bytes.Equal(unsafe.Slice((*byte)(a), n.size), unsafe.Slice((*byte)(b), n.size))
	case kindFloat:
		if n.size == 4 {
			return cmp.Compare(*(*float32)(a), *(*float32)(b)) == 0
		}
		return cmp.Compare(*(*float64)(a), *(*float64)(b)) == 0
	case kindString:
		return *(*string)(a) == *(*string)(b)
	case kindTime:
		x, y := (*time.Time)(a), (*time.Time)(b)
		_, xOffset := x.Zone()
		_, yOffset := y.Zone()
		return x.Equal(*y) && xOffset == yOffset
	case kindArray:
		return w.equalAll(n.elem, a, b, n.length)
	case kindStruct:
		for _, f := range n.fields {
			if !w.equal(f.node, unsafe.Add(a, f.offset), unsafe.Add(b, f.offset)) {
				return false
			}
		}
		return true
	case kindOpaque:
		return reflect.DeepEqual(n.value(a).Interface(), n.value(b).Interface()) || marshalAlike(n, a, b)
	}
	if isNil(a) || isNil(b) {
		return isNil(a) == isNil(b)
	}
	switch n.kind {
	case kindBytes:
		return bytes.Equal(*(*[]byte)(a), *(*[]byte)(b))
	case kindSlice:
		x, y := (*sliceHeader)(a), (*sliceHeader)(b)
		return x.len == y.len && w.equalAll(n.elem, x.data, y.data, x.len)
	case kindPointer:
		return w.equal(n.elem, *(*unsafe.Pointer)(a), *(*unsafe.Pointer)(b))
	case kindMap:
		return w.equalMaps(n, a, b)
	default:
		i, x := unbox(a)
		j, y := unbox(b)
		return i == j && w.equal(n.choices[i], x, y)
	}
}

func (w *walker) equalAll(elem *node, a, b unsafe.Pointer, count int) bool {
	for i := range count {
		if !w.equal(elem, elem.at(a, i), elem.at(b, i)) {
			return false
		}
	}
	return true
}

func (w *walker) equalMaps(n *node, a, b unsafe.Pointer) bool {
	x, y := w.open(n, a), w.open(n, b)
	defer w.close(x)
	defer w.close(y)
	for range x.entries {
		other := y.m.value.MapIndex(x.key.value)
		if !other.IsValid() {
			return false
		}
		if y.elem.value.Set(other); !w.equal(n.elem, x.elem.ptr, y.elem.ptr) {
			return false
		}
	}
	return x.len() == y.len()
}

// marshalAlike is false if a marshaler fails.
func marshalAlike(n *node, a, b unsafe.Pointer) bool {
	defer catch(new(error))
	return bytes.Equal(n.marshal(a), n.marshal(b))
}
