// Package codec turns cached values into bytes and back, copies them, and
// turns keys into text.
//
// For walks a type once and leaves a plan: a graph of nodes with field offsets.
// Each operation is a walk of that plan beside a pointer to the value. The one
// rule behind every use of unsafe is that a pointer passed with a node points
// at a value of that node's type.
package codec

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"unsafe"
)

const (
	// MaxDepth is how many pointers, slices and maps may lie one inside another.
	MaxDepth = 10_000
	// MaxBytes bounds an encoded value before compression. Without it, a small
	// graph that shares its parts could take for ever to write out as a tree.
	MaxBytes = 64 << 20
)

var (
	// ErrTooDeep reports a value with a cycle, or nested past MaxDepth.
	ErrTooDeep = fmt.Errorf("value has a cycle or is nested more than %d deep", MaxDepth)
	// ErrTooLarge reports a value that encodes to more than MaxBytes.
	ErrTooLarge = fmt.Errorf("value encodes to more than %d MiB", MaxBytes>>20)

	errDamaged    = errors.New("data is damaged or holds another type")
	errKeysMerged = errors.New("two keys of a map decode to the same key")
)

// Codec handles values of one type. It is safe for concurrent use.
type Codec[V any] struct {
	plan    *plan
	walkers sync.Pool
}

// For returns the codec of V. It refuses a type that would not come back the
// same, naming the field and the remedy.
func For[V any]() (*Codec[V], error) {
	p, err := newPlan(reflect.TypeFor[V]())
	if err != nil {
		return nil, err
	}
	c := &Codec[V]{plan: p}
	c.walkers.New = func() any { return newWalker(p, unsafe.Pointer(new(V))) }
	return c, nil
}

// Fingerprint identifies the shape of V, and is the same in every process.
func (c *Codec[V]) Fingerprint() uint64 { return c.plan.fingerprint }

// Mutable reports whether a V that is merely assigned shares anything that its
// holder could change.
func (c *Codec[V]) Mutable() bool { return c.plan.root.mutable }

// Encode returns the bytes of v.
func (c *Codec[V]) Encode(v V) (data string, err error) {
	defer catch(&err)
	w, root := c.begin()
	*root = v
	w.body = w.encode(c.plan.root, w.root, w.body[:0], 0)
	data = w.frame()
	c.end(w)
	return data, nil
}

// Decode returns the value that Encode wrote. Its strings may be parts of data.
func (c *Codec[V]) Decode(data string) (v V, err error) {
	defer catch(&err)
	w, root := c.begin()
	if rest := w.decode(c.plan.root, w.root, w.unframe(data), 0); len(rest) > 0 {
		fail(errDamaged)
	}
	v = *root
	c.end(w)
	return v, nil
}

// Copy returns a copy of *v, which came from Decode, that shares nothing
// mutable with it. A mutable type that marshals itself is copied through its
// marshaler: Copy panics if that fails on a value that it accepted in Decode.
func (c *Codec[V]) Copy(v *V) V {
	if !c.plan.root.mutable {
		return *v
	}
	w, root := c.begin()
	*root = *v
	w.count(c.plan.root, w.root)
	w.allocate()
	w.detach(c.plan.root, w.root)
	out := *root
	c.end(w)
	return out
}

// Size returns the heap bytes, beyond V itself, that the value decoded from
// data keeps alive. Encode did the counting, so only the header is read.
func (c *Codec[V]) Size(data string) int64 { return c.plan.heapSize(data) }

// Equal reports whether two values that came from Decode have the same
// content. NaN equals NaN; nil differs from empty.
func (c *Codec[V]) Equal(a, b *V) bool {
	w, _ := c.begin()
	same := w.equal(c.plan.root, unsafe.Pointer(a), unsafe.Pointer(b))
	c.end(w)
	return same
}

// begin lends a walker and its V, which saves moving the caller's V to the heap.
func (c *Codec[V]) begin() (*walker, *V) {
	w := c.walkers.Get().(*walker)
	return w, (*V)(w.root)
}

// end takes a walker back. One whose walk failed is left to the collector.
func (c *Codec[V]) end(w *walker) {
	var zero V
	*(*V)(w.root) = zero
	w.reset()
	c.walkers.Put(w)
}

// failure carries an error up through a walk, to catch.
type failure struct{ error }

func fail(err error) { panic(failure{err}) }

// check ends a walk whose input could not be read.
func check(err error) {
	if err != nil {
		fail(errDamaged)
	}
}

func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case failure:
		*err = r.error
	default:
		*err = fmt.Errorf("codec panicked: %v", r)
	}
}
