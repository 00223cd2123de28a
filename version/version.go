// Package version says how versions are named, created and advanced, and what
// an invalidation covers.
//
// It is not a supported API: use package cache.
package version

import (
	_ "embed" // Lua
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Lua holds the script functions that create and advance versions.
//
//go:embed version.lua
var Lua string

const (
	// Digits is the length of a version.
	Digits = 16
	// MaxNameBytes is the length limit of a version's or a table's name.
	MaxNameBytes = 128
)

// Value is a version as Redis holds it. Values are compared for equality
// only: after a failover the next one may be smaller.
type Value string

// Number returns the version's digits as a number, or 0 if it is damaged.
func (v Value) Number() uint64 {
	n, _ := strconv.ParseUint(string(v[:min(len(v), Digits)]), 10, 64)
	return n
}

// CheckName refuses what cannot name a version or a table.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("the name is empty")
	case len(name) > MaxNameBytes:
		return fmt.Errorf("the name has %d bytes, the limit is %d", len(name), MaxNameBytes)
	case name != strings.TrimSpace(name):
		return fmt.Errorf("the name %q begins or ends with white space", name)
	}
	return nil
}
