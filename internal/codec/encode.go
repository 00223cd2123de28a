package codec

import (
	"math/bits"
	"time"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

// encode appends the value at p to b, and counts what decoding it will need.
func (w *walker) encode(n *node, p unsafe.Pointer, b []byte, depth int) []byte {
	switch n.kind {
	case kindBool:
		return msgp.AppendBool(b, *(*bool)(p))
	case kindInt:
		return msgp.AppendInt64(b, loadInt(p, n.size))
	case kindUint:
		return msgp.AppendUint64(b, loadUint(p, n.size))
	case kindFloat:
		if n.size == 4 {
			return msgp.AppendFloat32(b, *(*float32)(p))
		}
		return msgp.AppendFloat64(b, *(*float64)(p))
	case kindString:
		return w.appendString(b, *(*string)(p))
	case kindTime:
		return appendTime(b, *(*time.Time)(p))
	case kindByteArray:
		return appendBytes(b, unsafe.Slice((*byte)(p), n.length))
	case kindArray:
		return w.encodeAll(n.elem, p, n.length, b, depth)
	case kindStruct:
		b = msgp.AppendArrayHeader(b, uint32(len(n.fields)))
		for i := range n.fields {
			// The commonest fields are spared a call.
			switch f := &n.fields[i]; f.kind {
			case kindString:
				b = w.appendString(b, *(*string)(unsafe.Add(p, f.offset)))
			case kindInt:
				b = msgp.AppendInt64(b, loadInt(unsafe.Add(p, f.offset), f.size))
			default:
				b = w.encode(f.node, unsafe.Add(p, f.offset), b, depth)
			}
		}
		return b
	case kindOpaque:
		if n.isZero(p) {
			return msgp.AppendNil(b)
		}
		w.tally.loose += opaqueSize(n.value(p))
		return appendBytes(b, n.marshal(p))
	}
	if isNil(p) {
		return msgp.AppendNil(b)
	}
	return w.encodeRef(n, p, b, depth)
}

// encodeRef appends what a slice, pointer, map or any refers to.
func (w *walker) encodeRef(n *node, p unsafe.Pointer, b []byte, depth int) []byte {
	limit(len(b))
	switch n.kind {
	case kindBytes:
		w.slabs[n.slab].need += len(*(*[]byte)(p))
		return appendBytes(b, *(*[]byte)(p))
	case kindSlice:
		s := (*sliceHeader)(p)
		w.enter(mark{n, s.data, s.len}, depth)
		w.slabs[n.slab].need += s.len
		return w.encodeAll(n.elem, s.data, s.len, b, depth+1)
	case kindPointer:
		to := *(*unsafe.Pointer)(p)
		w.enter(mark{n, to, 0}, depth)
		w.slabs[n.slab].need++
		if n.boxed {
			b = msgp.AppendArrayHeader(b, 1)
		}
		return w.encode(n.elem, to, b, depth+1)
	case kindMap:
		w.enter(mark{n, *(*unsafe.Pointer)(p), 0}, depth)
		return w.encodeMap(n, p, b, depth+1)
	default:
		choice, held := unbox(p)
		w.tally.loose += boxSize(n.choices[choice])
		return w.encode(n.choices[choice], held, msgp.AppendInt(msgp.AppendArrayHeader(b, 2), choice), depth)
	}
}

func (w *walker) encodeAll(elem *node, p unsafe.Pointer, count int, b []byte, depth int) []byte {
	limit(count)
	b = msgp.AppendArrayHeader(b, uint32(count))
	if elem.kind == kindString {
		for _, s := range unsafe.Slice((*string)(p), count) {
			b = w.appendString(b, s)
		}
		return b
	}
	for i := range count {
		b = w.encode(elem, elem.at(p, i), b, depth)
		limit(len(b))
	}
	return b
}

func (w *walker) encodeMap(n *node, p unsafe.Pointer, b []byte, depth int) []byte {
	c := w.open(n, p)
	w.tally.loose += mapSize(n.typ, c.len())
	b = msgp.AppendMapHeader(b, uint32(c.len()))
	if n.native != nil {
		b = n.native.encode(w, n, c, b, depth)
	} else {
		for range c.entries {
			b = w.encodeEntry(n, c, b, depth)
		}
	}
	w.close(c)
	return b
}

func (w *walker) encodeEntry(n *node, c cursor, b []byte, depth int) []byte {
	limit(len(b))
	return w.encode(n.elem, c.elem.ptr, w.encode(n.key, c.key.ptr, b, depth), depth)
}

func (w *walker) appendString(b []byte, s string) []byte {
	limit(len(b) + len(s))
	w.tally.text += len(s)
	return msgp.AppendString(b, s)
}

// mark identifies a reference on the path from the root.
type mark struct {
	node *node
	to   unsafe.Pointer
	len  int
}

// enter finds a cycle within a few turns, by Brent's method: each reference is
// compared with the last one above it whose depth is a power of two. Waiting
// for MaxDepth would write out all that hangs off the cycle thousands of times.
func (w *walker) enter(m mark, depth int) {
	if depth == 0 {
		return
	}
	last := &w.marks[bits.Len(uint(depth))]
	if depth&(depth-1) == 0 {
		*last = m
	} else if depth >= MaxDepth || *last == m {
		fail(ErrTooDeep)
	}
}

func limit(size int) {
	if size > MaxBytes {
		fail(ErrTooLarge)
	}
}

func appendBytes(b, data []byte) []byte {
	limit(len(b) + len(data))
	return msgp.AppendBytes(b, data)
}
