package codec

import (
	"time"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

// decode fills the value at p from the start of b, and returns the rest. Unless
// it is a number, bool or string, the value must be zero.
// Nothing ever writes to b, so strings may point into it.
func (w *walker) decode(n *node, p unsafe.Pointer, b []byte, depth int) []byte {
	var err error
	switch n.kind {
	case kindBool:
		*(*bool)(p), b, err = msgp.ReadBoolBytes(b)
	case kindInt:
		var v int64
		v, b, err = msgp.ReadInt64Bytes(b)
		if storeInt(p, n.size, v); loadInt(p, n.size) != v {
			fail(errDamaged)
		}
	case kindUint:
		var v uint64
		v, b, err = msgp.ReadUint64Bytes(b)
		if storeInt(p, n.size, int64(v)); loadUint(p, n.size) != v {
			fail(errDamaged)
		}
	case kindFloat:
		if n.size == 4 {
			*(*float32)(p), b, err = msgp.ReadFloat32Bytes(b)
		} else {
			*(*float64)(p), b, err = msgp.ReadFloat64Bytes(b)
		}
	case kindString:
		var s []byte
		s, b, err = msgp.ReadStringZC(b)
		*(*string)(p) = w.keep(s)
	case kindTime:
		*(*time.Time)(p), b = readTime(b)
	case kindByteArray:
		b, err = msgp.ReadExactBytes(b, unsafe.Slice((*byte)(p), n.length))
	case kindArray:
		return w.decodeAll(n.elem, p, n.length, expectArray(b, n.length), depth)
	case kindStruct:
		b = expectArray(b, len(n.fields))
		for i := range n.fields {
			// The commonest field is spared a call.
			if f := &n.fields[i]; f.kind == kindString {
				var s []byte
				s, b, err = msgp.ReadStringZC(b)
				check(err)
				*(*string)(unsafe.Add(p, f.offset)) = w.keep(s)
			} else {
				b = w.decode(f.node, unsafe.Add(p, f.offset), b, depth)
			}
		}
	default:
		if msgp.IsNil(b) {
			return b[1:]
		}
		return w.decodeRef(n, p, b, depth)
	}
	check(err)
	return b
}

// decodeRef decodes a value that might have been nil, but is not.
func (w *walker) decodeRef(n *node, p unsafe.Pointer, b []byte, depth int) []byte {
	switch n.kind {
	case kindBytes:
		data, b := readBytes(b)
		to := w.slabs[n.slab].clone(unsafe.Pointer(unsafe.SliceData(data)), len(data))
		*(*sliceHeader)(p) = sliceHeader{to, len(data), len(data)}
		return b
	case kindSlice:
		count, b := readArray(b)
		to := w.slabs[n.slab].take(count)
		*(*sliceHeader)(p) = sliceHeader{to, count, count}
		return w.decodeAll(n.elem, to, count, b, deeper(depth))
	case kindPointer:
		if n.boxed {
			b = expectArray(b, 1)
		}
		to := w.slabs[n.slab].take(1)
		*(*unsafe.Pointer)(p) = to
		return w.decode(n.elem, to, b, deeper(depth))
	case kindMap:
		return w.decodeMap(n, p, b, deeper(depth))
	case kindAny:
		choice, b := readCount(expectArray(b, 2), len(dynamics)-1)
		c := w.borrow(n.choices[choice])
		b = w.decode(n.choices[choice], c.ptr, b, depth)
		*(*any)(p) = dynamics[choice].box(c.ptr)
		w.release(c)
		return b
	default:
		data, b := readBytes(b)
		n.unmarshal(p, data)
		if n.mutable {
			n.remake(p) // Copy has no way to report that this fails
		}
		return b
	}
}

func (w *walker) decodeAll(elem *node, p unsafe.Pointer, count int, b []byte, depth int) []byte {
	if elem.kind == kindString {
		for i := range count {
			s, rest, err := msgp.ReadStringZC(b)
			check(err)
			*(*string)(elem.at(p, i)), b = w.keep(s), rest
		}
		return b
	}
	for i := range count {
		b = w.decode(elem, elem.at(p, i), b, depth)
	}
	return b
}

func (w *walker) decodeMap(n *node, p unsafe.Pointer, b []byte, depth int) []byte {
	count, b := readMap(b)
	w.spend(count, n.key.minWire+n.elem.minWire)
	c := w.create(n, p, count)
	for range count {
		b = w.decode(n.key, c.key.ptr, b, depth)
		b = w.decode(n.elem, c.elem.ptr, b, depth)
		c.put(c)
		if n.elem.kind > kindString {
			c.elem.value.SetZero()
		}
		if n.key.kind > kindString {
			c.key.value.SetZero()
		}
	}
	if c.len() != count {
		fail(errKeysMerged)
	}
	w.close(c)
	return b
}

// spend accounts for count values, of at least minWire bytes each, before
// memory is allocated for them. Nested lengths that each fit the input could
// otherwise add up to its square.
func (w *walker) spend(count, minWire int) {
	cost := int64(count) * int64(minWire)
	if w.budget -= cost; w.budget < 0 {
		fail(errDamaged)
	}
}

// keep returns s as a string, in place or moved to w.text.
func (w *walker) keep(s []byte) string {
	if len(s) == 0 {
		return ""
	}
	if w.text.Cap() == 0 {
		return unsafe.String(&s[0], len(s))
	}
	w.text.Write(s)
	return w.text.String()[w.text.Len()-len(s):]
}

func deeper(depth int) int {
	if depth >= MaxDepth {
		fail(ErrTooDeep)
	}
	return depth + 1
}
