package codec

import (
	"math"
	"strings"

	"github.com/klauspost/compress/s2"
	"github.com/tinylib/msgp/msgp"
)

// An encoding is a flag byte and one msgpack array:
//
//	[shape, [text, loose, slab lengths...], body]
//
// The shape names the fields once, so structs in the body are plain arrays.
// The counts let Decode allocate once per type, and Size skip the body. Under
// flagSnappy the body is a bin that holds it compressed.
const (
	flagPlain  = 1
	flagSnappy = 2
)

const (
	// compressFrom is large because a fast network moves bytes about as quickly
	// as they decompress. What compression saves is Redis's time and memory.
	compressFrom = 64 << 10
	// maxRatio is above what Snappy can reach: 64 bytes from 3.
	maxRatio = 22
)

// tally is what Encode counts besides the slabs.
type tally struct {
	text  int // bytes in strings
	loose int // heap bytes of maps, boxes and types that marshal themselves
}

// pins reports whether strings stay in a body of that size, keeping all of it
// alive. If they are a small part of a large body, they are copied out.
func (t tally) pins(body int) bool { return t.text > 0 && (body < 1024 || t.text > body/4) }

func framePrefix(root *node) string {
	return string(appendShape(msgp.AppendArrayHeader(nil, 3), root, map[*node]int{}))
}

// frame returns the encoding of w.body.
func (w *walker) frame() string {
	body, flag := w.body, byte(flagPlain)
	limit(len(body))
	if len(body) >= compressFrom {
		if packed := s2.EncodeSnappy(nil, body); len(packed) <= len(body)/2 {
			body, flag = packed, flagSnappy
		}
	}
	head := append(w.body[len(w.body):], flag) // in the body's spare room, if it has any
	head = append(head, w.plan.prefix...)
	head = msgp.AppendArrayHeader(head, uint32(2+len(w.slabs)))
	head = msgp.AppendInt(head, w.tally.text)
	head = msgp.AppendInt(head, min(w.tally.loose, math.MaxInt32))
	for i := range w.slabs {
		head = msgp.AppendInt(head, w.slabs[i].need)
	}
	if flag == flagSnappy {
		head = msgp.AppendBytesHeader(head, uint32(len(body)))
	}
	var data strings.Builder
	data.Grow(len(head) + len(body))
	data.Write(head)
	data.Write(body)
	return data.String()
}

// readHead checks that data is of the plan's shape, gives each slab's length
// to need, and returns what is left.
func (p *plan) readHead(data string, need func(slab, length int)) (t tally, b []byte) {
	if data == "" || !strings.HasPrefix(data[1:], p.prefix) {
		fail(errDamaged)
	}
	b = expectArray(view(data[1+len(p.prefix):]), 2+len(p.slabs))
	t.text, b = readCount(b, MaxBytes)
	t.loose, b = readCount(b, math.MaxInt32)
	for i := range p.slabs {
		var length int
		length, b = readCount(b, MaxBytes)
		need(i, length)
	}
	return t, b
}

// unframe allocates what the value in data needs, and returns its body.
func (w *walker) unframe(data string) []byte {
	t, b := w.plan.readHead(data, func(slab, length int) { w.slabs[slab].need = length })
	body := unpack(data[0], b)
	// A byte is spent at most twice: on a value, and on the reference to it.
	w.budget = 2 * int64(len(body))
	for i := range w.slabs {
		w.spend(w.slabs[i].need, w.slabs[i].elem.minWire)
	}
	w.allocate()
	if t.text > 0 && !t.pins(len(body)) {
		w.text.Grow(t.text)
	}
	return body
}

func unpack(flag byte, b []byte) []byte {
	if flag == flagPlain {
		return b
	}
	packed, size := readPacked(flag, b)
	body, err := s2.Decode(make([]byte, size), packed)
	check(err)
	return body
}

// readPacked returns a compressed body and the size that it unpacks to.
func readPacked(flag byte, b []byte) (packed []byte, size int) {
	packed, rest := readBytes(b)
	size, err := s2.DecodedLen(packed)
	if err != nil || flag != flagSnappy || len(rest) > 0 || size > MaxBytes || size/maxRatio > len(packed) {
		fail(errDamaged)
	}
	return packed, size
}
