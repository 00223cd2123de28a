package codec

import (
	"math/bits"
	"reflect"
)

// heapSize adds up the allocations that unframe and decode make for data.
func (p *plan) heapSize(data string) (size int64) {
	defer catch(new(error)) // data that does not decode has no value to measure
	t, b := p.readHead(data, func(slab, length int) {
		size += int64(allocated(length * int(p.slabs[slab].size)))
	})
	body, buffer := len(b), len(data)
	if data[0] != flagPlain {
		_, body = readPacked(data[0], b)
		buffer = body
	}
	if !t.pins(body) {
		buffer = t.text
	}
	return size + int64(t.loose) + int64(allocated(buffer))
}

// allocated rounds a size up roughly as the allocator does: to eight classes
// for each power of two, then to pages.
func allocated(size int) int {
	step := 8 << 10
	switch {
	case size <= 24:
		step = 8
	case size <= 32<<10:
		step = max(16, 1<<bits.Len(uint(size-1))/16)
	}
	return (size + step - 1) &^ (step - 1)
}

// boxSize is what an any allocates to hold a value of n.
func boxSize(n *node) int {
	if n.kind == kindMap || n.size == 1 {
		return 0
	}
	return int(n.size)
}

// mapSize follows the runtime's maps: groups of 8 slots, at most 7/8 full, in
// tables of up to 1,024 slots. Large keys and elements lie outside the slots.
func mapSize(t reflect.Type, count int) int {
	const header, tableHeader, tableSlots, largest = 48, 40, 1024, 128
	size, slot := header, 0
	for _, part := range [...]reflect.Type{t.Key(), t.Elem()} {
		if n := int(part.Size()); n > largest {
			size += count * allocated(n)
			slot += 8
		} else {
			slot += max(n, 1)
		}
	}
	align := max(t.Key().Align(), t.Elem().Align())
	group := 8 + 8*((slot+align-1)&^(align-1))
	if count <= 8 {
		return size + min(count, 1)*allocated(group)
	}
	slots := 1 << bits.Len(uint(count*8/7-1))
	tables := max(1, slots/tableSlots)
	all := tables * (tableHeader + allocated(min(slots, tableSlots)/8*group))
	if tables > 1 {
		// Keys spread unevenly, so near the limit of 896 up to half of the tables split.
		all += all / 80 * max(0, count/tables-856)
	}
	return size + all
}

// opaqueSize estimates what v refers to, looking at unexported fields too.
func opaqueSize(v reflect.Value) int {
	var s sizer
	return s.behind(v, 0)
}

// sizer remembers the references that it has followed. It starts to only after
// the first few, which spares small values a map.
type sizer struct {
	followed int
	seen     map[uintptr]bool
}

func (s *sizer) follow(v reflect.Value) bool {
	if v.IsNil() {
		return false
	}
	if s.followed++; s.followed <= 4 {
		return true
	}
	if s.seen == nil {
		s.seen = map[uintptr]bool{}
	}
	met := s.seen[v.Pointer()]
	s.seen[v.Pointer()] = true
	return !met
}

func (s *sizer) behind(v reflect.Value, depth int) (size int) {
	if depth++; depth > MaxDepth {
		return 0
	}
	switch t := v.Type(); t.Kind() {
	case reflect.String:
		return allocated(v.Len())
	case reflect.Struct:
		if t == timeType || t.PkgPath() == "net/netip" {
			return 0 // these point to what the whole process shares
		}
		for i := range v.NumField() {
			size += s.behind(v.Field(i), depth)
		}
	case reflect.Interface:
		if !v.IsNil() {
			return int(v.Elem().Type().Size()) + s.behind(v.Elem(), depth)
		}
	case reflect.Pointer:
		if s.follow(v) {
			return allocated(int(t.Elem().Size())) + s.behind(v.Elem(), depth)
		}
	case reflect.Slice:
		if !s.follow(v) {
			return 0
		}
		size = allocated(v.Len() * int(t.Elem().Size()))
		fallthrough
	case reflect.Array:
		for i := 0; i < v.Len() && !isScalar(t.Elem()); i++ {
			size += s.behind(v.Index(i), depth)
		}
	case reflect.Map:
		if s.follow(v) {
			size = mapSize(t, v.Len())
			for it := v.MapRange(); it.Next(); {
				size += s.behind(it.Key(), depth) + s.behind(it.Value(), depth)
			}
		}
	}
	return size
}
