package cache

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tenantcache/tenantcache/version"
)

// Target is what an invalidation covers: a Version, Table.Keys, Tags,
// WholeTenant, or several of those as Targets.
type Target interface {
	addTo(*version.Change, *Cache) error
}

// Targets covers what each of its elements does, in one step.
type Targets []Target

func (ts Targets) addTo(change *version.Change, c *Cache) error {
	for _, t := range ts {
		if t == nil {
			return badConfig("a Target is nil")
		}
		if err := t.addTo(change, c); err != nil {
			return err
		}
	}
	return nil
}

func (v Version) addTo(change *version.Change, c *Cache) error {
	change.Versions = append(change.Versions, string(v))
	return c.checkVersion(v)
}

// A typo must not pass for a revocation.
func (c *Cache) checkVersion(v Version) error {
	if _, ok := c.versions.Load(v); !ok {
		return fmt.Errorf("%w %q: no table uses it, and Config.Versions does not list it", ErrUnknownVersion, v)
	}
	return nil
}

type target func(*version.Change, *Cache) error

func (t target) addTo(change *version.Change, c *Cache) error { return t(change, c) }

// WholeTenant covers all of a tenant's entries, in every table.
func WholeTenant() Target {
	return target(func(change *version.Change, _ *Cache) error {
		change.All = true
		return nil
	})
}

// Naming more keys or tags than this would hold Redis up for too long, so the
// invalidation covers their version, or their tenant, instead.
const maxNamed = 10_000

// Tags covers the entries that carry any of tags, in every table.
func Tags(tags ...string) Target {
	return target(func(change *version.Change, _ *Cache) error {
		err := within("batch", len(tags), MaxBatch, "tags")
		for _, tag := range tags {
			err = cmp.Or(err, within("tag", len(tag), MaxTagBytes, "bytes"))
		}
		if slices.Contains(tags, "") {
			return ErrEmptyTag
		}
		if len(change.Tags)+len(tags) > maxNamed {
			change.All = true
		} else {
			change.Tags = append(change.Tags, tags...)
		}
		return err
	})
}

// Keys covers the table's entries for keys.
func (t *Table[K, V]) Keys(keys ...K) Target {
	return target(func(change *version.Change, c *Cache) error {
		if c != t.c {
			return badConfig("table %q belongs to another Cache", t.spec.Name)
		}
		if err := within("batch", len(keys), MaxBatch, "keys"); err != nil {
			return err
		}
		named := len(change.Keys)
		for _, key := range keys {
			text, err := t.text(key)
			if err != nil {
				return err
			}
			change.Keys = append(change.Keys, version.Key{Table: t.spec.Name, Version: string(t.spec.Version), Text: text})
		}
		if len(change.Keys) > maxNamed {
			change.Keys, change.Versions = change.Keys[:named], append(change.Versions, string(t.spec.Version))
		}
		return nil
	})
}
