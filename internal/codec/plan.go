package codec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"
)

type kind uint8

const (
	kindBool kind = iota
	kindInt
	kindUint
	kindFloat
	kindString
	kindTime
	kindBytes
	kindByteArray
	kindArray
	kindStruct
	kindSlice
	kindPointer
	kindMap
	kindAny
	kindOpaque // marshals itself
)

// node is what the walks need to know of one type.
type node struct {
	kind    kind
	mutable bool // assignment shares something that can be changed
	flat    bool // holds no pointer, not even a string
	boxed   bool // a pointer to something that may itself be written as nil
	size    uintptr
	id      int // index in plan.nodes
	slab    int // index in plan.slabs of what a slice or pointer refers to
	length  int // of an array
	minWire int // the fewest bytes that a value encodes to
	elem    *node
	key     *node
	fields  []field
	refs    []field // the mutable parts of a struct, nested structs flattened
	choices []*node // what an any may hold, in the order of dynamics
	format  string  // how Describe shows a leaf
	opaque  *opaque
	native  *nativeMap
	typ     reflect.Type
}

type field struct {
	*node
	offset uintptr
	name   string
}

// plan is the result of the walk over a type.
type plan struct {
	root        *node
	nodes       []*node
	slabs       []*node // the types that slices and pointers refer to
	prefix      string  // how every encoding starts, after its flag
	fingerprint uint64
}

func newPlan(t reflect.Type) (*plan, error) {
	b := builder{}
	root, err := b.node(t, t.String())
	if err != nil {
		return nil, err
	}
	p := &plan{root: root}
	p.add(root)
	p.prefix = framePrefix(root)
	p.fingerprint = fingerprint(p.nodes)
	return p, nil
}

// add numbers the nodes that n leads to, and completes them.
func (p *plan) add(n *node) {
	if n == nil || slices.Contains(p.nodes, n) {
		return
	}
	n.id = len(p.nodes)
	p.nodes = append(p.nodes, n)
	n.complete()
	if n.kind == kindSlice || n.kind == kindPointer || n.kind == kindBytes {
		if n.slab = slices.Index(p.slabs, n.elem); n.slab < 0 {
			n.slab = len(p.slabs)
			p.slabs = append(p.slabs, n.elem)
		}
	}
	p.add(n.key)
	p.add(n.elem)
	for _, f := range n.fields {
		p.add(f.node)
	}
	for _, c := range n.choices {
		p.add(c)
	}
}

// complete derives what depends on other nodes. In a recursive type those are
// still unfinished while n is built.
func (n *node) complete() {
	if n.minWire > 0 {
		return
	}
	n.minWire = 1
	n.flat = holdsOnly(n.typ, isScalar)
	switch n.kind {
	case kindPointer:
		n.mutable, n.boxed = true, n.elem.kind == kindBytes || n.elem.kind >= kindSlice
	case kindBytes, kindSlice, kindMap, kindAny:
		n.mutable = true
	case kindOpaque:
		n.mutable = !holdsOnly(n.typ, isImmutable)
	case kindArray, kindByteArray:
		n.elem.complete()
		n.mutable = n.elem.mutable
		n.minWire += n.length * n.elem.minWire
	case kindStruct:
		for _, f := range n.fields {
			f.complete()
			n.minWire += f.minWire
			if f.kind == kindStruct {
				for _, r := range f.refs {
					n.refs = append(n.refs, field{node: r.node, offset: f.offset + r.offset})
				}
			} else if f.mutable {
				n.refs = append(n.refs, f)
			}
		}
		n.mutable = len(n.refs) > 0
	}
}

// at returns the address of element i of the values of n that start at p.
func (n *node) at(p unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(p, uintptr(i)*n.size)
}

// builder holds the node of each type met so far.
type builder map[reflect.Type]*node

const leaveOut = "tag the field `msgpack:\"-\"` to leave it out (it is then zero for every caller)"

var (
	timeType  = reflect.TypeFor[time.Time]()
	errHidden = errors.New("is tagged `json:\"-\"`, so it may not be meant to reach Redis")
)

// node prefers a type's structure, which comes back exactly, to its marshalers,
// which are often made for display. A msgpack marshaler is taken as an order.
func (b builder) node(t reflect.Type, path string) (*node, error) {
	if n := b[t]; n != nil {
		return n, nil
	}
	n := &node{typ: t, size: t.Size(), format: formatOf(t)}
	b[t] = n
	own := opaqueFor(t)
	if own == nil {
		return n, b.structure(n, path)
	}
	if !own.msgpack {
		// A failed trial must leave no half-built nodes behind.
		trial, blank := maps.Clone(b), *n
		if err := trial.structure(n, path); err == nil || errors.Is(err, errHidden) {
			maps.Copy(b, trial)
			return n, err
		}
		*n = blank
	}
	n.kind, n.opaque = kindOpaque, own
	return n, nil
}

func (b builder) structure(n *node, path string) (err error) {
	t := n.typ
	switch k := t.Kind(); {
	case k == reflect.Bool:
		n.kind = kindBool
	case k >= reflect.Int && k <= reflect.Int64:
		n.kind = kindInt
	case k >= reflect.Uint && k <= reflect.Uint64:
		n.kind = kindUint
	case k == reflect.Float32 || k == reflect.Float64:
		n.kind = kindFloat
	case k == reflect.String:
		n.kind = kindString
	case k == reflect.Struct && t.ConvertibleTo(timeType):
		n.kind, n.format = kindTime, formatTime
	case k == reflect.Struct:
		n.kind = kindStruct
		return b.fields(n, path)
	case k == reflect.Pointer:
		n.kind = kindPointer
		n.elem, err = b.node(t.Elem(), path)
	case k == reflect.Slice:
		if n.kind = kindSlice; t.Elem() == reflect.TypeFor[byte]() {
			n.kind = kindBytes
		}
		n.elem, err = b.node(t.Elem(), path+"[]")
	case k == reflect.Array:
		if n.kind, n.length = kindArray, t.Len(); t.Elem() == reflect.TypeFor[byte]() {
			n.kind = kindByteArray
		}
		n.elem, err = b.node(t.Elem(), path+"[]")
	case k == reflect.Map:
		if !holdsOnly(t.Key(), isMapKey) {
			return fmt.Errorf("%s has keys of type %s, which might not be found again after decoding: use strings, integers, or arrays or structs of those", path, t.Key())
		}
		n.kind, n.native = kindMap, nativeFor(t)
		if n.key, err = b.node(t.Key(), path+"[key]"); err == nil {
			n.elem, err = b.node(t.Elem(), path+"[]")
		}
	case k == reflect.Interface && t.NumMethod() == 0:
		n.kind, n.format = kindAny, formatAny
		for _, d := range dynamics {
			choice, err := b.node(d.typ, path)
			if err != nil {
				return err
			}
			n.choices = append(n.choices, choice)
		}
	default:
		return fmt.Errorf("%s is of type %s (%s), which cannot be cached: use a concrete data type, or %s", path, t, k, leaveOut)
	}
	return err
}

// fields keeps an embedded struct as one field, so nothing is shadowed.
func (b builder) fields(n *node, path string) error {
	const remedy = leaveOut + ", or `msgpack:\"name\"` to cache it"
	var first error
	for f := range n.typ.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("msgpack"), ",")
		path := path + "." + f.Name
		switch {
		case name == "-" || f.Name == "_" || !f.IsExported() && f.Type.Size() == 0:
		case name == "" && f.Tag.Get("json") == "-":
			return fmt.Errorf("%s %w: %s", path, errHidden, remedy)
		case name == "" && !f.IsExported() && !embedsStruct(f):
			// Go on: a later hidden field must be reported even if a marshaler excuses this one.
			first = cmp.Or(first, fmt.Errorf("%s is unexported: export it, or %s", path, remedy))
		default:
			child, err := b.node(f.Type, path)
			if errors.Is(err, errHidden) {
				return err
			}
			first = cmp.Or(first, err)
			n.fields = append(n.fields, field{child, f.Offset, cmp.Or(name, f.Name)})
		}
	}
	return first
}

func embedsStruct(f reflect.StructField) bool {
	t := f.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return f.Anonymous && t.Kind() == reflect.Struct
}
