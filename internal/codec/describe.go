package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net"
	"reflect"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"
)

// Describe returns an encoded value as JSON, without knowing its Go type.
// Bytes that are not text are shown in hex; NaN and infinities as strings.
func Describe(data string) (out json.RawMessage, err error) {
	defer catch(&err)
	if data == "" {
		return nil, errDamaged
	}
	root, b := readShape(expectArray(view(data[1:]), 3), new([]*node), 0)
	counts, b := readArray(b)
	for range counts {
		_, b = readInt(b)
	}
	body := unpack(data[0], b)
	// Each byte of the body may bring a field's name with it.
	d := describer{most: min(256*int64(len(data)+len(body)), 8*MaxBytes)}
	if rest := d.value(root, body, 0); len(rest) > 0 {
		return nil, errDamaged
	}
	return d.out, nil
}

// anyNode describes an any, whose choices are the same in every type.
var anyNode = sync.OnceValue(func() *node {
	n, _ := builder{}.node(reflect.TypeFor[any](), "") // every dynamic type is accepted
	return n
})

type describer struct {
	out  []byte
	most int64
}

// value describes the value at the start of b and returns the rest.
func (d *describer) value(n *node, b []byte, depth int) []byte {
	// Unlike MaxDepth, this depth counts structs and arrays too.
	if depth++; depth > 4*MaxDepth {
		fail(ErrTooDeep)
	}
	if msgp.IsNil(b) {
		d.write(nil)
		return b[1:]
	}
	switch n.kind {
	case kindPointer:
		return d.value(n.elem, expectArray(b, 1), depth)
	case kindAny:
		choice, b := readCount(expectArray(b, 2), len(n.choices)-1)
		return d.value(n.choices[choice], b, depth)
	case kindSlice:
		count, b := readArray(b)
		d.list("[]", count, func(int) { b = d.value(n.elem, b, depth) })
		return b
	case kindStruct:
		b = expectArray(b, len(n.fields))
		d.list("{}", len(n.fields), func(i int) {
			d.write(n.fields[i].name)
			d.out = append(d.out, ':')
			b = d.value(n.fields[i].node, b, depth)
		})
		return b
	case kindMap:
		count, b := readMap(b)
		d.list("{}", count, func(int) {
			start := len(d.out)
			if b = d.value(n.key, b, depth); d.out[start] != '"' {
				key := string(d.out[start:])
				d.out = d.out[:start]
				d.write(key)
			}
			d.out = append(d.out, ':')
			b = d.value(n.elem, b, depth)
		})
		return b
	}
	v, b := readLeaf(n.format, b)
	d.write(v)
	return b
}

func (d *describer) list(brackets string, count int, item func(int)) {
	d.out = append(d.out, brackets[0])
	for i := range count {
		if i > 0 {
			d.out = append(d.out, ',')
		}
		item(i)
	}
	d.out = append(d.out, brackets[1])
}

func (d *describer) write(v any) {
	text, err := json.Marshal(v)
	check(err)
	// Keys within keys are quoted again at each level, doubling every time.
	if d.out = append(d.out, text...); int64(len(d.out)) > d.most {
		fail(ErrTooLarge)
	}
}

func readLeaf(format string, b []byte) (any, []byte) {
	if format == formatTime {
		t, b := readTime(b)
		return t.Format(time.RFC3339Nano), b
	}
	switch msgp.NextType(b) {
	case msgp.BinType:
		data, b := readBytes(b)
		return showBytes(format, data), b
	case msgp.Float32Type, msgp.Float64Type:
		if f, b, err := msgp.ReadFloat64Bytes(b); err == nil && (math.IsNaN(f) || math.IsInf(f, 0)) {
			return fmt.Sprint(f), b
		}
	case msgp.BoolType, msgp.IntType, msgp.UintType, msgp.StrType:
	default:
		fail(errDamaged)
	}
	v, b, err := msgp.ReadIntfBytes(b)
	check(err)
	return v, b
}

func showBytes(format string, data []byte) any {
	var number big.Int
	switch {
	case format == formatUUID && len(data) == 16:
		return string(appendUUID(nil, data))
	case format == formatIP && len(data) > 0:
		return net.IP(data).String()
	case format == formatJSON && json.Valid(data):
		return json.RawMessage(data)
	case format == formatBigInt && number.GobDecode(data) == nil:
		return &number
	case format == formatDecimal && len(data) > 4 && number.GobDecode(data[4:]) == nil:
		return json.Number(fmt.Sprintf("%se%d", &number, int32(binary.BigEndian.Uint32(data))))
	case utf8.Valid(data) && !bytes.ContainsFunc(data, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }):
		return string(data)
	}
	return "0x" + hex.EncodeToString(data)
}
