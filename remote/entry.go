package remote

import (
	"encoding/binary"
	"errors"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/tenantcache/tenantcache/version"
)

// An entry's key holds a claim, an entry, or a claim followed by the entry
// that it is to replace.
//
// A claim is text: "C", then 16 characters each of tenant-wide version, nonce,
// time minted, tag clock and deadline. All but the deadline is its token.
//
// An entry is a format byte, a flag byte, and little-endian 64-bit numbers:
// the checksum of all that follows, the type fingerprint, the tenant-wide
// version, and the times loaded, expiring and discarded. With flagTagged come
// the tag set's id and clock, a 16-bit count, and the tags, each behind a
// 16-bit length. The rest is the value.
const (
	claimBytes = 81
	tokenBytes = 65

	format      = 1
	headBytes   = 10 // through the checksum: tells one entry from another
	headerBytes = 50

	flagAbsent = 1
	flagTagged = 2
)

var errDamaged = errors.New("the entry is damaged, or of another format")

// Stored is an entry as Redis holds it. Its times are on Redis's clock, in
// microseconds.
type Stored struct {
	Fingerprint              uint64
	Wide                     uint64
	Loaded, Expires, Discard int64
	TagSet, TagClock         int64 // as they were before the load; zero if untagged
	Tags                     []string
	Absent                   bool
	Value                    string
}

// Encode returns the entry's bytes.
func (s *Stored) Encode() []byte {
	le := binary.LittleEndian
	b := make([]byte, headBytes, headerBytes+len(s.Value))
	b[0] = format
	for _, n := range [...]uint64{s.Fingerprint, s.Wide, uint64(s.Loaded), uint64(s.Expires), uint64(s.Discard)} {
		b = le.AppendUint64(b, n)
	}
	if s.Absent {
		b[1] |= flagAbsent
	}
	if s.TagSet != 0 {
		b[1] |= flagTagged
		b = le.AppendUint64(le.AppendUint64(b, uint64(s.TagSet)), uint64(s.TagClock))
		b = le.AppendUint16(b, uint16(len(s.Tags)))
		for _, tag := range s.Tags {
			b = append(le.AppendUint16(b, uint16(len(tag))), tag...)
		}
	}
	b = append(b, s.Value...)
	le.PutUint64(b[2:], xxhash.Sum64(b[headBytes:])+uint64(b[1]))
	return b
}

// Decode reads what Encode wrote. Its strings are parts of data.
func Decode(data string) (s Stored, err error) {
	if len(data) < headerBytes || data[0] != format {
		return s, errDamaged
	}
	flags, r := data[1], reader{rest: data[2:]}
	if sum := r.uint64(); sum != xxhash.Sum64String(r.rest)+uint64(flags) {
		return s, errDamaged
	}
	s.Fingerprint, s.Wide = r.uint64(), r.uint64()
	s.Loaded, s.Expires, s.Discard = int64(r.uint64()), int64(r.uint64()), int64(r.uint64())
	s.Absent = flags&flagAbsent != 0
	if flags&flagTagged != 0 {
		s.TagSet, s.TagClock = int64(r.uint64()), int64(r.uint64())
		for n := r.uint16(); n > 0 && !r.short; n-- {
			s.Tags = append(s.Tags, r.take(r.uint16()))
		}
	}
	if r.short {
		return Stored{}, errDamaged
	}
	s.Value = r.rest
	return s, nil
}

// split parts what an entry's key holds into its claim and its entry.
func split(held string) (claim, entry string) {
	if !strings.HasPrefix(held, "C") {
		return "", held
	}
	if len(held) < claimBytes {
		return "", ""
	}
	return held[:claimBytes], held[claimBytes:]
}

func claimNonce(claim string) string   { return claim[17:33] }
func claimMinted(claim string) int64   { return claimNumber(claim, 33) }
func claimTagClock(claim string) int64 { return claimNumber(claim, 49) }
func claimDeadline(claim string) int64 { return claimNumber(claim, tokenBytes) }

// claimNumber gives 0 for a damaged claim.
func claimNumber(claim string, at int) int64 {
	return int64(version.Value(claim[at:]).Number())
}

type reader struct {
	rest  string
	short bool
}

func (r *reader) take(n int) (s string) {
	if n > len(r.rest) {
		r.short = true
		return ""
	}
	s, r.rest = r.rest[:n], r.rest[n:]
	return s
}

func (r *reader) uint64() uint64 {
	var b [8]byte
	copy(b[:], r.take(8))
	return binary.LittleEndian.Uint64(b[:])
}

func (r *reader) uint16() int {
	var b [2]byte
	copy(b[:], r.take(2))
	return int(binary.LittleEndian.Uint16(b[:]))
}
