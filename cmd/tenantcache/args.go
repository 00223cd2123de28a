package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/codec"
	"github.com/tenantcache/tenantcache/version"
)

// tenantFirst accepts a tenant, then the name of a version or a table, then
// anything: at most that many arguments, or with -1 any number.
func tenantFirst(most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0 || most > 0 && len(args) > most:
			return fmt.Errorf("usage: %s", cmd.UseLine())
		case slices.ContainsFunc(args[:min(2, len(args))], isRedisURL):
			return errors.New("a Redis URL goes after --redis")
		case len(args) > 1:
			if err := version.CheckName(args[1]); err != nil {
				return err
			}
		}
		return cache.Tenant(args[0]).Validate()
	}
}

func isRedisURL(arg string) bool {
	return strings.HasPrefix(arg, "redis://") || strings.HasPrefix(arg, "rediss://")
}

// keyFlags say how the keys on a command line are spelled.
type keyFlags struct{ parts, encoded bool }

const keyHelp = `A KEY is typed as the application has it: a string as it is, an integer in
decimal, a UUID in lower case. For a struct key, give --parts and its fields in
order. With --encoded, a KEY is as inspect, watch and the audit print it. Put --
before a KEY that begins with a dash.`

func (f *keyFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.parts, "parts", false, "the KEY arguments are the fields of one struct key")
	cmd.Flags().BoolVar(&f.encoded, "encoded", false, "each KEY is as it stands in Redis")
	cmd.MarkFlagsMutuallyExclusive("parts", "encoded")
}

// texts returns the keys as Redis and the nodes know them, sorted.
func (f *keyFlags) texts(args []string) (texts []string, err error) {
	if len(args) == 0 && (f.parts || f.encoded) {
		return nil, errors.New("--parts and --encoded need a TABLE and a KEY")
	}
	if f.parts {
		key, err := codec.KeyText(args...)
		return []string{key}, err
	}
	for _, key := range args {
		if !f.encoded {
			if key, err = codec.KeyText(key); err != nil {
				return nil, err
			}
		} else if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' }) {
			return nil, fmt.Errorf("%q is not an encoded key, which has no spaces or control characters and is not empty", key)
		}
		texts = append(texts, key)
	}
	slices.Sort(texts)
	return slices.Compact(texts), nil
}
