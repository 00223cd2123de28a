package codec

import "unsafe"

// count adds to each slab what a copy of the mutable value at p will take.
func (w *walker) count(n *node, p unsafe.Pointer) {
	switch n.kind {
	case kindStruct:
		for i := range n.refs {
			f := &n.refs[i]
			w.count(f.node, unsafe.Add(p, f.offset))
		}
	case kindArray:
		w.countAll(n.elem, p, n.length)
	case kindSlice, kindBytes:
		if s := (*sliceHeader)(p); s.len > 0 {
			w.slabs[n.slab].need += s.len
			w.countAll(n.elem, s.data, s.len)
		}
	case kindPointer:
		if !isNil(p) {
			w.slabs[n.slab].need++
			w.countAll(n.elem, *(*unsafe.Pointer)(p), 1)
		}
	case kindMap:
		if n.elem.mutable && n.elem.kind != kindAny && !isNil(p) {
			w.countMap(n, p)
		}
	}
}

func (w *walker) countAll(elem *node, p unsafe.Pointer, count int) {
	if elem.mutable {
		for i := range count {
			w.count(elem, elem.at(p, i))
		}
	}
}

func (w *walker) countMap(n *node, p unsafe.Pointer) {
	c := w.open(n, p)
	for range c.entries {
		w.count(n.elem, c.elem.ptr)
	}
	w.close(c)
}

// detach turns the shallow copy of a mutable value, at p, into a deep one.
// Slices get no spare capacity, so an append cannot run into a neighbour.
func (w *walker) detach(n *node, p unsafe.Pointer) {
	switch n.kind {
	case kindStruct:
		for i := range n.refs {
			f := &n.refs[i]
			w.detach(f.node, unsafe.Add(p, f.offset))
		}
	case kindArray:
		w.detachAll(n.elem, p, n.length)
	case kindSlice, kindBytes:
		if s := (*sliceHeader)(p); s.len > 0 {
			s.data, s.cap = w.slabs[n.slab].clone(s.data, s.len), s.len
			w.detachAll(n.elem, s.data, s.len)
		}
	case kindPointer:
		if to := (*unsafe.Pointer)(p); *to != nil {
			*to = w.slabs[n.slab].clone(*to, 1)
			w.detachAll(n.elem, *to, 1)
		}
	case kindMap:
		if !isNil(p) {
			w.detachMap(n, p)
		}
	case kindAny:
		*(*any)(p), _ = cloneAny(*(*any)(p))
	case kindOpaque:
		n.remake(p)
	}
}

func (w *walker) detachAll(elem *node, p unsafe.Pointer, count int) {
	if elem.mutable {
		for i := range count {
			w.detach(elem, elem.at(p, i))
		}
	}
}

func (w *walker) detachMap(n *node, p unsafe.Pointer) {
	if n.native != nil && !n.elem.mutable {
		n.native.clone(p)
		return
	}
	if n.native != nil && n.native.typ == objectType {
		*(*map[string]any)(p) = cloneObject(*(*map[string]any)(p))
		return
	}
	from := w.open(n, p)
	to := w.create(n, p, from.len())
	for range from.entries {
		w.detachAll(n.elem, from.elem.ptr, 1)
		to.put(from)
	}
	w.close(from)
	w.close(to)
}
