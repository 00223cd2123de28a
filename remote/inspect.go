package remote

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tenantcache/tenantcache/internal/escape"
	"github.com/tenantcache/tenantcache/internal/server"
	"github.com/tenantcache/tenantcache/version"
)

// Census is what a tenant has in Redis. A scan may meet a key twice, so its
// counts can be a little high.
type Census struct {
	// Versions holds the names of the tenant's versions, sorted.
	Versions []string
	// Tables counts entries by table, invalidated ones too.
	Tables map[string]int
	// Raw counts the user's own keys, and Keys all but the tenant-wide version,
	// which any invalidation makes, even of a tenant that does not exist.
	Raw, Keys int
}

// EntryKey is the parts of an entry's key.
type EntryKey struct {
	Table string
	At    version.Value
	Text  string
}

// Census scans a tenant's keys, and calls visit for those of entries.
func (s *Store) Census(ctx context.Context, tenant string, visit func(EntryKey)) (Census, error) {
	root := s.cfg.Keys.Tenant(tenant)
	c, versions := Census{Tables: make(map[string]int)}, make(map[string]bool)
	err := s.Scan(ctx, tenant, "*", func(keys []string) error {
		for _, key := range keys {
			if key == root.Wide() {
				continue
			}
			c.Keys++
			parts := strings.SplitN(strings.TrimPrefix(key, string(root)), ":", 3)
			switch name, err := escape.Undo(parts[0]); {
			case strings.HasPrefix(key, root.Raw()):
				c.Raw++
			case err != nil || strings.HasPrefix(parts[0], "@"):
			case len(parts) == 1:
				versions[name] = true
			case len(parts) == 3:
				c.Tables[name]++
				visit(EntryKey{Table: name, At: version.Value(parts[1]), Text: parts[2]})
			}
		}
		return nil
	})
	c.Versions = slices.Sorted(maps.Keys(versions))
	return c, err
}

// HasVersion reports whether a tenant has a version of that name, without a scan.
func (s *Store) HasVersion(ctx context.Context, tenant, name string) (bool, error) {
	t := s.Tenant(tenant)
	j := &job{keys: []string{t.root.Version(name)}}
	if err := t.do(ctx, j, 1); err != nil {
		return false, err
	}
	return server.Text(j.reply, 0) != "", nil
}

// Inspection is what an entry's key holds, and what a read would make of it.
type Inspection struct {
	// Now is Redis's clock, in microseconds.
	Now int64
	// Versions names those of the tenant's versions that have the value in the
	// key. With none, the entry's version has been bumped or lost.
	Versions []string
	// Claimed is true while a node loads the key.
	Claimed bool
	// Entry is nil if the key holds none, or a Damaged one.
	Entry   *Stored
	Damaged bool
	// TenantVoid is true if the tenant-wide version has changed since the load,
	// and OtherServer if it will at the next read, being another server's.
	TenantVoid, OtherServer bool
	// TagsLost is true if the stamps that the entry is judged by are gone.
	// Otherwise VoidTags holds its tags that were invalidated.
	TagsLost bool
	VoidTags []string
}

// Inspect looks at one entry, and changes nothing. versions are the names
// that its table's version may have.
func (s *Store) Inspect(ctx context.Context, tenant string, k EntryKey, versions []string) (in Inspection, err error) {
	t := s.Tenant(tenant)
	j := &job{keys: []string{t.root.Entry(k.Table, k.At, k.Text), t.root.Wide()}}
	for _, name := range versions {
		j.keys = append(j.keys, t.root.Version(name))
	}
	if err := t.do(ctx, j, len(j.keys)); err != nil {
		return in, err
	}
	now, identity, err := t.primary(ctx)
	if err != nil {
		return in, err
	}
	in.Now = now.UnixMicro()
	for i, name := range versions {
		if server.Text(j.reply, 2+i) == string(k.At) {
			in.Versions = append(in.Versions, name)
		}
	}

	claim, data := split(server.Text(j.reply, 0))
	if claim != "" {
		in.Claimed = claimDeadline(claim) > in.Now
	}
	if data == "" {
		return in, nil
	}
	e, err := Decode(data)
	if in.Damaged = err != nil; in.Damaged {
		return in, nil
	}
	wide := server.Text(j.reply, 1)
	in.Entry, in.TenantVoid = &e, e.Wide != version.Value(wide).Number()
	in.OtherServer = !in.TenantVoid && identity != "" && !strings.HasSuffix(wide, "@"+identity)
	return in, t.inspectTags(ctx, &in)
}

// primary returns the clock and the identity of the tenant's primary.
func (t *Tenant) primary(ctx context.Context) (time.Time, string, error) {
	var now time.Time
	var identity []any
	if err := t.store.bounded(ctx, func(ctx context.Context) error {
		primary, err := t.store.cfg.Client.Primary(ctx, string(t.root))
		if err == nil {
			now, err = primary.Time(ctx).Result()
		}
		if err == nil {
			identity, err = identityScript.RunOn(ctx, primary)
		}
		return err
	}); err != nil {
		return time.Time{}, "", err
	}
	return now, server.Text(identity, 0), nil
}

// inspectTags judges the entry as a read would: once with no tags, and once
// with each tag alone.
func (t *Tenant) inspectTags(ctx context.Context, in *Inspection) error {
	e := in.Entry
	slots := make([]*Slot, 1+len(e.Tags))
	for i := range slots {
		slots[i] = &Slot{Found: true, tagSet: e.TagSet, tagClock: e.TagClock, Entry: Entry{Tags: e.Tags[max(0, i-1):i]}}
	}
	if err := t.checkTags(ctx, &Table{Tagged: e.TagSet != 0}, slots); err != nil {
		return err
	}
	in.TagsLost = !slots[0].Found
	for i, tag := range e.Tags {
		if !in.TagsLost && !slots[1+i].Found {
			in.VoidTags = append(in.VoidTags, tag)
		}
	}
	return nil
}
