package codec

import (
	"maps"
	"reflect"
	"unsafe"
)

// cursor is a map with a cell for one key and one element. Common map types
// are reached through native, the rest by reflection.
type cursor struct {
	m, key, elem *cell
	native       *nativeMap
}

// open returns a cursor on the map at p, which may be nil.
func (w *walker) open(n *node, p unsafe.Pointer) cursor {
	c := cursor{w.borrow(n), w.borrow(n.key), w.borrow(n.elem), n.native}
	*(*unsafe.Pointer)(c.m.ptr) = *(*unsafe.Pointer)(p)
	return c
}

// create puts a new map at p and returns a cursor on it.
func (w *walker) create(n *node, p unsafe.Pointer, size int) cursor {
	*(*unsafe.Pointer)(p) = reflect.MakeMapWithSize(n.typ, size).UnsafePointer()
	return w.open(n, p)
}

func (w *walker) close(c cursor) { w.release(c.m, c.key, c.elem) }

func (c cursor) len() int { return c.m.value.Len() }

// entries loads each entry into the cells in turn.
func (c cursor) entries(yield func() bool) {
	var it reflect.MapIter
	for it.Reset(c.m.value); it.Next(); {
		c.key.value.SetIterKey(&it)
		c.elem.value.SetIterValue(&it)
		if !yield() {
			return
		}
	}
}

// put stores the entry in from's cells.
func (c cursor) put(from cursor) {
	if c.native != nil {
		c.native.put(c.m.ptr, from.key.ptr, from.elem.ptr)
		return
	}
	c.m.value.SetMapIndex(from.key.value, from.elem.value)
}

// nativeMap is compiled code for one map type.
type nativeMap struct {
	typ    reflect.Type
	put    func(m, key, elem unsafe.Pointer)
	encode func(w *walker, n *node, c cursor, b []byte, depth int) []byte
	clone  func(m unsafe.Pointer) // shallow, in place, without hashing anything again
}

func nativeOf[K comparable, E any]() *nativeMap {
	return &nativeMap{
		typ:   reflect.TypeFor[map[K]E](),
		put:   func(m, key, elem unsafe.Pointer) { (*(*map[K]E)(m))[*(*K)(key)] = *(*E)(elem) },
		clone: func(m unsafe.Pointer) { *(*map[K]E)(m) = maps.Clone(*(*map[K]E)(m)) },
		encode: func(w *walker, n *node, c cursor, b []byte, depth int) []byte {
			for *(*K)(c.key.ptr), *(*E)(c.elem.ptr) = range *(*map[K]E)(c.m.ptr) {
				b = w.encodeEntry(n, c, b, depth)
			}
			return b
		},
	}
}

func nativesOf[K comparable]() []*nativeMap {
	return []*nativeMap{
		nativeOf[K, string](), nativeOf[K, bool](), nativeOf[K, struct{}](),
		nativeOf[K, int](), nativeOf[K, int64](), nativeOf[K, []string](), nativeOf[K, any](),
	}
}

func nativeFor(t reflect.Type) *nativeMap {
	for _, natives := range [][]*nativeMap{nativesOf[string](), nativesOf[int](), nativesOf[int64]()} {
		for _, n := range natives {
			if t.ConvertibleTo(n.typ) {
				return n
			}
		}
	}
	return nil
}
