package codec

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/tenantcache/tenantcache/internal/escape"
)

const (
	// MaxKeyBytes bounds the strings of one key, taken together.
	MaxKeyBytes = 64 << 10
	// maxKeyText is the longest text that is used without hashing.
	maxKeyText = 200
)

var (
	// ErrEmptyKey reports a key that is the empty string.
	ErrEmptyKey = errors.New("key is empty")
	// ErrKeyTooLarge reports a key whose strings exceed MaxKeyBytes.
	ErrKeyTooLarge = fmt.Errorf("key is larger than %d KiB", MaxKeyBytes>>10)
)

// Keys handles keys of one type. It is safe for concurrent use.
type Keys[K comparable] struct{ layout keyLayout }

// keyLayout is a key type with its structs flattened.
type keyLayout struct {
	parts       []keyPart
	isString    bool
	fixed       int // the most text that all but the strings can take
	fingerprint uint64
}

type keyPart struct {
	kind         kind
	offset, size uintptr
	name         string
}

// KeysFor returns the handler of K: a string, an integer, a bool, a byte array,
// or a struct of those. It refuses other types by name.
func KeysFor[K comparable]() (*Keys[K], error) {
	t := reflect.TypeFor[K]()
	l := keyLayout{isString: t.Kind() == reflect.String}
	if err := l.add(t, 0, t.String(), ""); err != nil {
		return nil, err
	}
	var shape []byte
	for _, p := range l.parts {
		shape = fmt.Appendf(shape, "%s %d %d\n", p.name, p.kind, p.size)
		l.fixed += 5 + 2*int(p.size)
	}
	l.fingerprint = xxhash.Sum64(shape)
	return &Keys[K]{l}, nil
}

func (l *keyLayout) add(t reflect.Type, offset uintptr, root, path string) error {
	part := keyPart{offset: offset, size: t.Size(), name: path}
	switch k := t.Kind(); {
	case k == reflect.Bool:
		part.kind = kindBool
	case k >= reflect.Int && k <= reflect.Int64:
		part.kind = kindInt
	case k >= reflect.Uint && k <= reflect.Uint64:
		part.kind = kindUint
	case k == reflect.String:
		part.kind, part.size = kindString, 0
	case k == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		part.kind = kindByteArray
	case k == reflect.Struct && !t.ConvertibleTo(timeType) && t.PkgPath() != "net/netip":
		for f := range t.Fields() {
			if f.Name == "_" {
				continue // == ignores it too
			}
			if err := l.add(f.Type, offset+f.Offset, root, path+"."+f.Name); err != nil {
				return err
			}
		}
		return nil
	default:
		return fmt.Errorf("key %s%s is of type %s: use a string, an integer, a bool, a byte array, or a struct of those", root, path, t)
	}
	l.parts = append(l.parts, part)
	return nil
}

// Fingerprint identifies the shape of K, and is the same in every process.
func (k *Keys[K]) Fingerprint() uint64 { return k.layout.fingerprint }

// Text returns the last part of key's Redis key. No two keys share one.
func (k *Keys[K]) Text(key K) (string, error) { return k.layout.text(unsafe.Pointer(&key)) }

// Own returns key with strings of its own, and their length in bytes.
func (k *Keys[K]) Own(key K) (K, int64) {
	// Built part by part: were it assigned, the caller's strings would escape.
	var own K
	var size int64
	for _, part := range k.layout.parts {
		from, to := unsafe.Add(unsafe.Pointer(&key), part.offset), unsafe.Add(unsafe.Pointer(&own), part.offset)
		if part.kind == kindString {
			*(*string)(to) = strings.Clone(*(*string)(from))
			size += int64(len(*(*string)(from)))
		} else {
			copy(unsafe.Slice((*byte)(to), part.size), unsafe.Slice((*byte)(from), part.size))
		}
	}
	return own, size
}

// KeyText returns what Text does for the key whose fields are spelled by parts:
// integers in decimal, byte arrays in lower case.
func KeyText(parts ...string) (string, error) {
	l := keyLayout{isString: len(parts) == 1}
	for i := range parts {
		l.parts = append(l.parts, keyPart{kind: kindString, offset: uintptr(i) * unsafe.Sizeof("")})
	}
	return l.text(unsafe.Pointer(unsafe.SliceData(parts)))
}

var keyBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (l *keyLayout) text(key unsafe.Pointer) (string, error) {
	size := 0
	for i := range l.parts {
		if part := &l.parts[i]; part.kind == kindString {
			size += len(*(*string)(unsafe.Add(key, part.offset)))
		}
	}
	if size == 0 && l.isString {
		return "", ErrEmptyKey
	}
	if size > MaxKeyBytes {
		return "", ErrKeyTooLarge
	}
	var small [256]byte
	b := small[:0]
	if most := l.fixed + 3*size; most > len(small) {
		large := keyBuffers.Get().(*[]byte)
		defer keyBuffers.Put(large)
		*large = slices.Grow(*large, most)
		b = *large
	}
	if b = l.append(b, key); len(b) > maxKeyText {
		sum := sha256.Sum256(b)
		b = hex.AppendEncode(append(b[:0], '#'), sum[:])
	}
	return string(b), nil
}

func (l *keyLayout) append(b []byte, key unsafe.Pointer) []byte {
	for i := range l.parts {
		if i > 0 {
			b = append(b, ':')
		}
		part := &l.parts[i]
		switch p := unsafe.Add(key, part.offset); {
		case part.kind == kindString:
			b = escape.Append(b, *(*string)(p))
		case part.kind == kindInt:
			b = strconv.AppendInt(b, loadInt(p, part.size), 10)
		case part.kind == kindUint:
			b = strconv.AppendUint(b, loadUint(p, part.size), 10)
		case part.kind == kindBool:
			b = strconv.AppendBool(b, *(*bool)(p))
		case part.size == 16:
			b = appendUUID(b, (*[16]byte)(p)[:])
		default:
			b = hex.AppendEncode(b, unsafe.Slice((*byte)(p), part.size))
		}
	}
	return b
}

func appendUUID(b, id []byte) []byte {
	for _, group := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		b = append(hex.AppendEncode(b, group), '-')
	}
	return hex.AppendEncode(b, id[10:])
}
