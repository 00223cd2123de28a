package codec

import (
	"sync"
	"time"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

func loadInt(p unsafe.Pointer, size uintptr) int64 {
	switch size {
	case 8:
		return *(*int64)(p)
	case 4:
		return int64(*(*int32)(p))
	case 2:
		return int64(*(*int16)(p))
	}
	return int64(*(*int8)(p))
}

func loadUint(p unsafe.Pointer, size uintptr) uint64 {
	return uint64(loadInt(p, size)) & (1<<(8*size) - 1)
}

// storeInt stores the low bytes of v.
func storeInt(p unsafe.Pointer, size uintptr, v int64) {
	switch size {
	case 8:
		*(*int64)(p) = v
	case 4:
		*(*int32)(p) = int32(v)
	case 2:
		*(*int16)(p) = int16(v)
	default:
		*(*int8)(p) = int8(v)
	}
}

// appendTime writes seconds, nanoseconds and the zone offset, for which
// msgpack's own timestamp has no room.
func appendTime(b []byte, t time.Time) []byte {
	_, offset := t.Zone()
	b = msgp.AppendArrayHeader(b, 3)
	b = msgp.AppendInt64(b, t.Unix())
	b = msgp.AppendInt(b, t.Nanosecond())
	return msgp.AppendInt(b, offset)
}

func readTime(b []byte) (time.Time, []byte) {
	sec, b := readInt(expectArray(b, 3))
	nsec, b := readInt(b)
	offset, b := readInt(b)
	return time.Unix(sec, nsec).In(zone(int(offset))), b
}

const (
	quarterHour = 15 * 60
	maxQuarters = 14 * 4
)

// zones has every offset in use today, so that times share their Locations.
var zones = sync.OnceValue(func() (all []*time.Location) {
	for q := -maxQuarters; q <= maxQuarters; q++ {
		all = append(all, time.FixedZone("", q*quarterHour))
	}
	return all
})

func zone(offset int) *time.Location {
	switch q := offset / quarterHour; {
	case offset == 0:
		return time.UTC
	case offset%quarterHour == 0 && q >= -maxQuarters && q <= maxQuarters:
		return zones()[q+maxQuarters]
	}
	return time.FixedZone("", offset)
}

func readInt(b []byte) (int64, []byte) {
	v, b, err := msgp.ReadInt64Bytes(b)
	check(err)
	return v, b
}

// readCount reads a number that cannot honestly be above most.
func readCount(b []byte, most int) (int, []byte) {
	v, b := readInt(b)
	if v < 0 || v > int64(most) {
		fail(errDamaged)
	}
	return int(v), b
}

func readBytes(b []byte) (data, rest []byte) {
	data, rest, err := msgp.ReadBytesZC(b)
	check(err)
	return data, rest
}

func readString(b []byte) (string, []byte) {
	s, b, err := msgp.ReadStringBytes(b)
	check(err)
	return s, b
}

func readArray(b []byte) (int, []byte) {
	count, b, err := msgp.ReadArrayHeaderBytes(b)
	if err != nil || uint(count) > uint(len(b)) {
		fail(errDamaged)
	}
	return int(count), b
}

func readMap(b []byte) (int, []byte) {
	count, b, err := msgp.ReadMapHeaderBytes(b)
	if err != nil || uint(count) > uint(len(b)/2) {
		fail(errDamaged)
	}
	return int(count), b
}

func expectArray(b []byte, want int) []byte {
	count, b, err := msgp.ReadArrayHeaderBytes(b)
	if err != nil || int(count) != want {
		fail(errDamaged)
	}
	return b
}

// view returns the bytes of s, which must not be changed.
func view(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
