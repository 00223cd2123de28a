package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/codec"
	"github.com/tenantcache/tenantcache/remote"
	"github.com/tenantcache/tenantcache/version"
)

// A state is what a read would make of an entry.
type state string

const (
	valid       state = "valid"
	expired     state = "expired"
	invalidated state = "invalidated"
	damaged     state = "damaged"
	missing     state = "missing"
)

// entry is what Redis holds for one key.
type entry struct {
	Key     string `json:"key"`
	State   state  `json:"state"`
	Reason  string `json:"reason,omitempty"`
	Loading bool   `json:"loading"`
	*content
}

// content is the part of an entry that is there only if it can be read.
type content struct {
	Versions  []string        `json:"versions"`
	At        version.Value   `json:"version_value"`
	Tags      []string        `json:"tags"`
	Loaded    time.Time       `json:"loaded"`
	Left      span            `json:"left_ms"`
	StaleLeft span            `json:"stale_left_ms"`
	Absent    bool            `json:"absent"`
	Value     json.RawMessage `json:"value,omitempty"`
	// ValueError says why Value is not shown.
	ValueError string `json:"value_error,omitempty"`
}

// inspectKey describes the one of a key's entries that is under a current
// version, or else the newest.
func (s *session) inspectKey(ctx context.Context, t cache.Tenant, stored []remote.EntryKey, versions []string) (entry, error) {
	slices.SortFunc(stored, func(a, b remote.EntryKey) int { return cmp.Compare(b.At, a.At) })
	newest := entry{State: missing}
	for i, k := range stored {
		in, err := s.store.Inspect(ctx, string(t), k, versions)
		switch {
		case err != nil:
			return newest, err
		case in.Versions != nil:
			return describe(k, in), nil
		case i == 0:
			newest = describe(k, in)
		}
	}
	return newest, nil
}

func describe(k remote.EntryKey, in remote.Inspection) entry {
	e, stored := entry{Loading: in.Claimed && in.Versions != nil}, in.Entry
	if e.State, e.Reason = judge(in); stored == nil {
		return e
	}
	e.content = &content{
		Versions: append([]string{}, in.Versions...), At: k.At, Absent: stored.Absent,
		Tags:   slices.DeleteFunc(append([]string{}, stored.Tags...), func(tag string) bool { return tag == version.AnyTag }),
		Loaded: time.UnixMicro(stored.Loaded).UTC(),
		Left:   micros(max(0, stored.Expires-in.Now)), StaleLeft: micros(max(0, stored.Discard-max(stored.Expires, in.Now))),
	}
	if !stored.Absent {
		var err error
		if e.Value, err = codec.Describe(stored.Value); err != nil {
			e.Value, e.ValueError = nil, err.Error()
		}
	}
	return e
}

func judge(in remote.Inspection) (_ state, reason string) {
	switch {
	case in.Damaged:
		return damaged, "its checksum is wrong, or another release wrote it; the next read replaces it"
	case in.Entry == nil:
		return missing, ""
	case in.Versions == nil:
		return invalidated, "its version was bumped, or Redis lost that"
	case in.TenantVoid:
		return invalidated, "the whole tenant was invalidated, or Redis lost its version"
	case in.OtherServer:
		return invalidated, "Redis has restarted or failed over since it was stored"
	case in.TagsLost:
		return invalidated, "Redis lost or pruned the tenant's tag stamps"
	case slices.Contains(in.VoidTags, version.AnyTag):
		return invalidated, "a tag was invalidated, and any tag covers an absent row"
	case in.VoidTags != nil:
		return invalidated, "by tag " + list(in.VoidTags)
	case in.Now >= in.Entry.Expires:
		return expired, "it is served only if the loader fails"
	}
	return valid, ""
}

func (e entry) lines() []string {
	lines := []string{"Key\t" + text(e.Key), "State\t" + strings.TrimSuffix(string(e.State)+": "+e.Reason, ": ")}
	if e.Loading {
		lines = append(lines, "Loading\ta node has claimed the key")
	}
	if e.content == nil {
		return lines
	}
	at, left := text(e.At), e.Left.String()
	if len(e.Versions) > 0 {
		at = fmt.Sprintf("%s (%s)", list(e.Versions), at)
	}
	if e.StaleLeft > 0 {
		left += fmt.Sprintf(", then %v as a stale value", e.StaleLeft)
	}
	lines = append(lines, "Version\t"+at, "Tags\t"+list(e.Tags), "Loaded\t"+e.Loaded.Format(time.RFC3339), "Time left\t"+left)

	var value bytes.Buffer
	if e.Absent {
		value.WriteString("none: the loader found no row")
	} else if json.Indent(&value, e.Value, "", "  ") != nil {
		value.WriteString("cannot be shown: " + e.ValueError)
	}
	label := "Value"
	for line := range strings.SplitSeq(value.String(), "\n") {
		lines, label = append(lines, label+"\t"+line), ""
	}
	return lines
}
