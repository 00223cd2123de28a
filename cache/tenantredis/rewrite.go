package tenantredis

import (
	"encoding"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/remote"
)

// rewriter copies a command's arguments with a prefix on each key. Arguments
// that are missing are left for the server to complain of.
type rewriter struct {
	from, to []any
	prefix   string
	err      error
}

// text returns argument i as go-redis would send it.
func (r *rewriter) text(i int) string {
	if i >= len(r.from) {
		return ""
	}
	switch v := r.from[i].(type) {
	case string:
		return v
	case []byte:
		return string(v)
	case *string:
		if v != nil {
			return *v
		}
	case int, int8, int16, int32, int64, uint, uint8, uint16, uint32, uint64:
		return fmt.Sprint(v)
	case float32:
		return strconv.FormatFloat(float64(v), 'f', -1, 64)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case time.Time, *time.Time: // go-redis does not send their binary form
	case encoding.BinaryMarshaler:
		b, err := v.MarshalBinary()
		r.err = errors.Join(r.err, err)
		return string(b)
	}
	r.err = fmt.Errorf("argument %d is a %T; give a string, bytes or a number", i, r.from[i])
	return ""
}

func (r *rewriter) word(i int) string { return strings.ToLower(r.text(i)) }

func (r *rewriter) key(i int) { r.keys(i, i, 1) }

func (r *rewriter) keys(first, last, step int) {
	for i := first; i <= last && i < len(r.from); i += step {
		r.to[i] = r.prefix + r.text(i)
	}
}

// spec follows one of the server's key specifications.
func (r *rewriter) spec(s *redis.KeySpec) {
	first, n := s.Index, len(r.from)
	switch {
	case s.FindKeys == "keynum":
		count, err := strconv.Atoi(r.text(first + s.KeyNumIdx))
		if err != nil || count < 0 || count > n {
			r.err = fmt.Errorf("argument %d is not the number of its keys", first+s.KeyNumIdx)
			return
		}
		first += s.FirstKey
		r.keys(first, first+(count-1)*s.KeyStep, s.KeyStep)
	case s.LastKey >= 0:
		r.keys(first, first+s.LastKey, s.KeyStep)
	default:
		r.keys(first, first+(n-first)/max(s.Limit, 1)+s.LastKey, s.KeyStep)
	}
}

// sort scopes SORT key [LIMIT offset count] [STORE destination].
func (r *rewriter) sort() {
	r.key(1)
	for i := 2; i < len(r.from); i++ {
		switch option := r.word(i); option {
		case "by", "get":
			r.err = fmt.Errorf("%s reads keys by a pattern", strings.ToUpper(option))
			return
		case "store":
			i++
			r.key(i)
		}
	}
}

// georadius scopes a source key and any STORE or STOREDIST among the options.
func (r *rewriter) georadius(options int) {
	r.key(1)
	for i := options; i < len(r.from); i++ {
		if option := r.word(i); option == "store" || option == "storedist" {
			i++
			r.key(i)
		}
	}
}

// xread scopes XREAD[GROUP] [GROUP group consumer] ... STREAMS key... id...
func (r *rewriter) xread() {
	for i := 1; i < len(r.from); i++ {
		switch r.word(i) {
		case "group":
			i += 2
		case "streams":
			r.keys(i+1, i+(len(r.from)-i-1)/2, 1)
			return
		}
	}
}

// scan confines every MATCH of SCAN cursor [option value]..., and puts one
// first in case there is none. The server uses the last.
func (r *rewriter) scan() {
	literal := remote.Literal(r.prefix)
	for i := 2; i+1 < len(r.from); i += 2 {
		switch option := r.word(i); option {
		case "match":
			r.to[i+1] = literal + r.text(i+1)
		case "count", "type":
		default:
			r.err = fmt.Errorf("%q is not MATCH, COUNT or TYPE", option)
		}
	}
	if len(r.to) >= 2 {
		r.to = slices.Insert(r.to, 2, "match", any(literal+"*"))
	}
}
