package remote

import (
	"context"
	"slices"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/internal/server"
)

// A larger batch takes several round trips, each with its own time limit.
const chunk = 256

// Table is what Redis needs to know of a table.
type Table struct {
	Name, Version string
	Fingerprint   uint64
	Tagged        bool
}

// Entry is a cached answer. Its times are on this node's clock.
type Entry struct {
	Value  string
	Absent bool
	Tags   []string
	// Overhead is how many more bytes the buffer that Value is part of holds.
	Overhead int
	// It is fresh until Expires, and kept until Discard.
	Loaded, Expires, Discard mono.Time
}

// Slot is one key, and what was last learned about it.
type Slot struct {
	// Key is the key's text, set by the caller.
	Key string
	// Found is true if Entry is whole, of this table's type, and not
	// invalidated. It may have expired.
	Found bool
	Entry Entry
	// Claim is set if the caller now holds the key's claim.
	Claim *Claim
	// Busy is true if somebody else does, and may yet store a valid entry.
	// Doomed is true if a tag was invalidated since they began.
	Busy, Doomed bool

	head             string // of the entry seen, which a Claim may replace
	tagSet, tagClock int64
}

// Read fills in slots from Redis. After an error none may be used.
func (t *Tenant) Read(ctx context.Context, tb *Table, slots []*Slot) error {
	for part := range slices.Chunk(slots, chunk) {
		err := t.withHint(ctx, tb.Version, func(h *hint) (bool, error) {
			j := &job{lead: &h.read, keys: t.appendKeys(make([]string, 0, len(part)), tb, h, part)}
			if err := t.do(ctx, j, len(part)+2); err != nil {
				return false, err
			}
			if server.Text(j.shared, 0) != string(h.wide) || server.Text(j.shared, 1) != string(h.named) {
				return false, nil
			}
			for i, s := range part {
				_, entry := split(server.Text(j.reply, i))
				s.see(tb, h, entry)
			}
			return true, nil
		})
		if err == nil {
			err = t.checkTags(ctx, tb, part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Tenant) appendKeys(keys []string, tb *Table, h *hint, slots []*Slot) []string {
	for _, s := range slots {
		keys = append(keys, t.root.Entry(tb.Name, h.named, s.Key))
	}
	return keys
}

// see takes in an entry's bytes. Any mismatch or damage is a miss.
func (s *Slot) see(tb *Table, h *hint, data string) {
	*s = Slot{Key: s.Key, head: data[:min(len(data), headBytes)]}
	e, err := Decode(data)
	if err != nil || e.Fingerprint != tb.Fingerprint || e.Wide != h.wideNumber || tb.Tagged != (e.TagSet != 0) {
		return
	}
	s.Found, s.tagSet, s.tagClock = true, e.TagSet, e.TagClock
	s.Entry = Entry{
		Value: e.Value, Absent: e.Absent, Tags: e.Tags, Overhead: len(data) - len(e.Value),
		Loaded: h.local(e.Loaded), Expires: h.local(e.Expires), Discard: h.local(e.Discard),
	}
}

// checkTags turns entries with a tag invalidated since their load began into
// misses. The tags are known only from the entries, hence a second round trip.
func (t *Tenant) checkTags(ctx context.Context, tb *Table, slots []*Slot) error {
	if !tb.Tagged || !slices.ContainsFunc(slots, func(s *Slot) bool { return s.Found }) {
		return nil
	}
	j := &job{script: stampsScript, keys: []string{t.root.Tags()}}
	at := make(map[string]int)
	for _, s := range slots {
		for _, tag := range s.Entry.Tags {
			if _, ok := at[tag]; !ok {
				at[tag], j.args = 2+len(j.args), append(j.args, tag)
			}
		}
	}
	if err := t.do(ctx, j, 1+len(j.args)); err != nil {
		return err
	}
	set, floor := server.Number(j.reply, 0), server.Number(j.reply, 1)
	for _, s := range slots {
		stamped := func(tag string) bool { return server.Number(j.reply, at[tag]) > s.tagClock }
		if s.tagSet != set || s.tagClock < floor || slices.ContainsFunc(s.Entry.Tags, stamped) {
			s.Found = false
		}
	}
	return nil
}
