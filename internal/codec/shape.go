package codec

import (
	"fmt"
	"reflect"

	"github.com/cespare/xxhash/v2"
	"github.com/tinylib/msgp/msgp"
)

// Formats name the leaves that Describe cannot show as they are.
const (
	formatTime    = "time"
	formatAny     = "any"
	formatUUID    = "uuid"
	formatIP      = "ip"
	formatJSON    = "json"
	formatBigInt  = "bigint"
	formatDecimal = "decimal"
)

func formatOf(t reflect.Type) string {
	switch fullName(t) {
	case "encoding/json.RawMessage":
		return formatJSON
	case "net.IP":
		return formatIP
	case "math/big.Int":
		return formatBigInt
	case decimalName:
		return formatDecimal
	}
	if t.ConvertibleTo(reflect.TypeFor[[16]byte]()) && t.Kind() == reflect.Array {
		return formatUUID
	}
	return ""
}

// appendShape writes as much of a type as Describe needs:
//
//	nil               a leaf that msgpack describes
//	"format"          another leaf
//	{name: shape...}  a struct
//	[elem]            a slice or array
//	[key, elem]       a map
//	[true, elem]      a boxed pointer; other pointers are left out
//	number            an earlier one of the last four, counting from 0
func appendShape(b []byte, n *node, begun map[*node]int) []byte {
	if i, ok := begun[n]; ok {
		return msgp.AppendInt(b, i)
	}
	switch {
	case n.format != "":
		return msgp.AppendString(b, n.format)
	case n.kind == kindPointer && !n.boxed:
		return appendShape(b, n.elem, begun)
	case n.kind < kindArray || n.kind == kindOpaque:
		return msgp.AppendNil(b)
	}
	begun[n] = len(begun)
	switch n.kind {
	case kindStruct:
		b = msgp.AppendMapHeader(b, uint32(len(n.fields)))
		for _, f := range n.fields {
			b = appendShape(msgp.AppendString(b, f.name), f.node, begun)
		}
		return b
	case kindMap:
		b = appendShape(msgp.AppendArrayHeader(b, 2), n.key, begun)
	case kindPointer:
		b = msgp.AppendBool(msgp.AppendArrayHeader(b, 2), true)
	default:
		b = msgp.AppendArrayHeader(b, 1)
	}
	return appendShape(b, n.elem, begun)
}

// readShape reverses appendShape. Its nodes serve only to describe.
func readShape(b []byte, begun *[]*node, depth int) (*node, []byte) {
	n := &node{}
	switch msgp.NextType(b) {
	case msgp.NilType:
		return n, b[1:]
	case msgp.StrType:
		if n.format, b = readString(b); n.format == formatAny {
			n = anyNode()
		}
		return n, b
	case msgp.IntType:
		i, b := readCount(b, len(*begun)-1)
		return (*begun)[i], b
	}
	*begun = append(*begun, n)
	if depth = deeper(depth); msgp.NextType(b) == msgp.MapType {
		n.kind = kindStruct
		count, b := readMap(b)
		for range count {
			var f field
			f.name, b = readString(b)
			f.node, b = readShape(b, begun, depth)
			n.fields = append(n.fields, f)
		}
		return n, b
	}
	switch count, rest := readArray(b); {
	case count == 1:
		n.kind, b = kindSlice, rest
	case msgp.NextType(rest) == msgp.BoolType:
		n.kind, b = kindPointer, rest[1:]
	default:
		n.kind = kindMap
		n.key, b = readShape(rest, begun, depth)
	}
	n.elem, b = readShape(b, begun, depth)
	return n, b
}

// fingerprint hashes what decides how a type's encodings are read. Of type
// names only those with their own marshalers count.
func fingerprint(nodes []*node) uint64 {
	var b []byte
	for _, n := range nodes {
		b = fmt.Appendf(b, "\n%d %d %q", n.kind, n.length, n.format)
		switch n.kind {
		case kindInt, kindUint, kindFloat:
			b = fmt.Appendf(b, " %d", n.size)
		case kindOpaque:
			b = fmt.Appendf(b, " %s %s", fullName(n.typ), n.opaque.name)
		}
		for _, f := range n.fields {
			b = fmt.Appendf(b, " %q=%d", f.name, f.id)
		}
		for _, part := range append([]*node{n.key, n.elem}, n.choices...) {
			if part != nil {
				b = fmt.Appendf(b, " %d", part.id)
			}
		}
	}
	return xxhash.Sum64(b)
}
