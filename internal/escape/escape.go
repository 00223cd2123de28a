// Package escape makes any text safe as one part of a Redis key or of an
// announcement: the result holds no separator, and no two texts share one.
package escape

import (
	"net/url"
	"strings"
)

// special marks separators, hash tag braces, the marks of reserved (@) and
// hashed (#) parts, spaces and control bytes. Other scripts stay readable.
var special = func() (set [256]bool) {
	for b := range set {
		set[b] = b <= ' ' || b == 0x7f || strings.IndexByte("%:{}@#", byte(b)) >= 0
	}
	return set
}()

// Append appends s to dst with its special bytes percent-encoded.
func Append(dst []byte, s string) []byte {
	const hex = "0123456789ABCDEF"
	for i := range len(s) {
		if b := s[i]; special[b] {
			dst = append(dst, '%', hex[b>>4], hex[b&15])
		} else {
			dst = append(dst, b)
		}
	}
	return dst
}

// String returns s with its special bytes percent-encoded.
func String(s string) string {
	for i := range len(s) {
		if special[s[i]] {
			return string(Append(nil, s))
		}
	}
	return s
}

// Undo reverses String.
func Undo(s string) (string, error) { return url.PathUnescape(s) }
