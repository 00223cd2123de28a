package version

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tenantcache/tenantcache/internal/escape"
)

// Change is what one invalidation covers. It takes effect as a whole, in
// Redis and in each node.
type Change struct {
	Tenant   string
	All      bool // every entry of the tenant
	Versions []string
	Keys     []Key
	Tags     []string
}

// Key names one entry.
type Key struct {
	Table   string
	Version string // the name of the table's version
	Text    string // the last part of the Redis key, already escaped
}

// AnyTag is stamped by every tag invalidation. An absent row has no value to
// take tags from, so it carries this one.
const AnyTag = ""

// Len returns how many things c names.
func (c Change) Len() int {
	n := len(c.Versions) + len(c.Keys) + len(c.Tags)
	if c.All {
		n++
	}
	return n
}

// Add makes c cover what other does, too.
func (c *Change) Add(other Change) {
	c.All = c.All || other.All
	c.Versions = append(c.Versions, other.Versions...)
	c.Keys = append(c.Keys, other.Keys...)
	c.Tags = append(c.Tags, other.Tags...)
}

// Append appends c in the form that crosses between nodes, and between
// releases: one line for each thing named, "KIND TENANT ...".
func (c Change) Append(dst []byte) []byte {
	line := func(kind string, parts ...string) {
		dst = escape.Append(append(append(dst, kind...), ' '), c.Tenant)
		for _, part := range parts {
			dst = append(append(dst, ' '), part...)
		}
		dst = append(dst, '\n')
	}
	if c.All {
		line("tenant")
	}
	for _, name := range c.Versions {
		line("version", escape.String(name))
	}
	for _, k := range c.Keys {
		line("key", escape.String(k.Table), escape.String(k.Version), k.Text)
	}
	for _, tag := range c.Tags {
		line("tag", escape.String(tag))
	}
	return dst
}

// Parse reads what Append wrote, joining neighbouring lines of one tenant.
// A line that it does not understand gives an error, and covers its whole
// tenant in the changes returned with it.
func Parse(text string) (changes []Change, err error) {
	for line := range strings.Lines(text) {
		kind, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		name, rest, _ := strings.Cut(rest, " ")
		tenant, bad := escape.Undo(name)
		if bad != nil || tenant == "" {
			err = fmt.Errorf("announcement %.40q names no tenant", line)
			continue
		}
		if len(changes) == 0 || changes[len(changes)-1].Tenant != tenant {
			changes = append(changes, Change{Tenant: tenant})
		}
		c := &changes[len(changes)-1]
		if bad := c.parse(kind, rest); bad != nil {
			c.All, err = true, fmt.Errorf("announcement %.40q: %w", line, bad)
		}
	}
	return changes, err
}

func (c *Change) parse(kind, rest string) error {
	first, rest, _ := strings.Cut(rest, " ")
	second, text, _ := strings.Cut(rest, " ")
	name, err1 := escape.Undo(first)
	of, err2 := escape.Undo(second)
	switch {
	case err1 != nil || err2 != nil:
		return errors.Join(err1, err2)
	case kind == "tenant" && first == "" && rest == "":
		c.All = true
	case kind == "version" && first != "" && rest == "":
		c.Versions = append(c.Versions, name)
	case kind == "tag" && first != "" && rest == "":
		c.Tags = append(c.Tags, name)
	case kind == "key" && first != "" && second != "" && !strings.Contains(text, " "):
		c.Keys = append(c.Keys, Key{Table: name, Version: of, Text: text})
	default:
		return errors.New("unknown kind")
	}
	return nil
}
