package codec

import (
	"reflect"
	"strings"
	"unsafe"
)

// walker is the scratch space of one operation. It is pooled, so that an
// operation allocates only its result.
type walker struct {
	plan  *plan
	root  unsafe.Pointer // a V
	slabs []slab
	free  [][]*cell // by node id

	// While encoding.
	body  []byte
	tally tally
	marks [16]mark

	// While decoding.
	budget int64           // see spend
	text   strings.Builder // holds the strings that do not stay in the input
}

func newWalker(p *plan, root unsafe.Pointer) *walker {
	w := &walker{plan: p, root: root, slabs: make([]slab, len(p.slabs)), free: make([][]*cell, len(p.nodes))}
	for i, elem := range p.slabs {
		s, t := &w.slabs[i], reflect.SliceOf(elem.typ)
		s.elem = elem
		s.allValue = reflect.NewAt(t, unsafe.Pointer(&s.all)).Elem()
		s.toValue = reflect.NewAt(t, unsafe.Pointer(&s.to)).Elem()
		s.fromValue = reflect.NewAt(t, unsafe.Pointer(&s.from)).Elem()
	}
	return w
}

// reset drops every reference to the last value.
func (w *walker) reset() {
	for i := range w.slabs {
		s := &w.slabs[i]
		s.need, s.used = 0, 0
		s.all, s.to.data, s.from.data = sliceHeader{}, nil, nil
	}
	if len(w.body) > 0 {
		w.tally, w.marks = tally{}, [len(w.marks)]mark{}
		if w.body = w.body[:0]; cap(w.body) > 1<<20 {
			w.body = nil
		}
	}
	w.text.Reset()
}

// sliceHeader is the layout of every slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// nothing is where empty slices point, which tells them from nil.
var nothing uint64

// slab is one allocation for all the values of a type that the slices and
// pointers of a result refer to. Reflection allocates and copies, so the
// collector sees the true type; aiming the same three Values at new memory
// saves making one each time.
type slab struct {
	elem                         *node
	need, used                   int
	all, to, from                sliceHeader
	allValue, toValue, fromValue reflect.Value
}

func (w *walker) allocate() {
	for i := range w.slabs {
		if s := &w.slabs[i]; s.need > 0 {
			s.allValue.Grow(s.need)
		}
	}
}

// take returns room for n zero values.
func (s *slab) take(n int) unsafe.Pointer {
	if n == 0 {
		return unsafe.Pointer(&nothing)
	}
	if uint(n) > uint(s.need-s.used) {
		panic(failure{errDamaged})
	}
	s.used += n
	return unsafe.Add(s.all.data, uintptr(s.used-n)*s.elem.size)
}

// clone returns a shallow copy of the n values at from.
func (s *slab) clone(from unsafe.Pointer, n int) unsafe.Pointer {
	to := s.take(n)
	switch size := uintptr(n) * s.elem.size; {
	case s.elem.flat:
		copy(unsafe.Slice((*byte)(to), size), unsafe.Slice((*byte)(from), size))
	case s.elem.kind == kindString:
		copy(unsafe.Slice((*string)(to), n), unsafe.Slice((*string)(from), n))
	case s.elem.kind == kindPointer:
		copy(unsafe.Slice((*unsafe.Pointer)(to), n), unsafe.Slice((*unsafe.Pointer)(from), n))
	default:
		s.to, s.from = sliceHeader{to, n, n}, sliceHeader{from, n, n}
		reflect.Copy(s.toValue, s.fromValue)
	}
	return to
}

// cell is a variable for a value that has no address: one in a map or an any.
type cell struct {
	id    int
	ptr   unsafe.Pointer
	value reflect.Value
}

// borrow returns a zero cell of n's type.
func (w *walker) borrow(n *node) *cell {
	if free := w.free[n.id]; len(free) > 0 {
		w.free[n.id] = free[:len(free)-1]
		return free[len(free)-1]
	}
	v := reflect.New(n.typ)
	return &cell{n.id, v.UnsafePointer(), v.Elem()}
}

func (w *walker) release(cells ...*cell) {
	for _, c := range cells {
		c.value.SetZero()
		w.free[c.id] = append(w.free[c.id], c)
	}
}

// isNil reports whether the slice, pointer, map or any at p is nil. Each of
// them starts with a pointer that is nil only then.
func isNil(p unsafe.Pointer) bool { return *(*unsafe.Pointer)(p) == nil }
