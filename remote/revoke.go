package remote

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/internal/server"
	"github.com/tenantcache/tenantcache/version"
)

// Revoke makes c true in Redis, in one atomic step.
func (s *Store) Revoke(ctx context.Context, c version.Change) error {
	root := s.cfg.Keys.Tenant(c.Tenant)
	for range attempts {
		done, err := s.revoke(ctx, root, c)
		if redis.IsTryAgainError(err) {
			break
		}
		if done || err != nil {
			return err
		}
	}
	// The versions keep changing, or the tenant's slot is half moved and takes
	// commands of one key only. Covering more than was asked is always right.
	_, err := s.revoke(ctx, root, version.Change{All: true})
	return err
}

func (s *Store) revoke(ctx context.Context, root Root, c version.Change) (done bool, err error) {
	queue := s.lane(root).revokes
	j := &job{script: revokeScript, root: root, keys: []string{root.Wide()}}
	for _, name := range c.Versions {
		j.keys = append(j.keys, root.Version(name))
	}

	// An entry's key holds its version, so that must be read first.
	var names []string
	current := &job{root: root}
	for _, k := range c.Keys {
		if !slices.Contains(names, k.Version) {
			names, current.keys = append(names, k.Version), append(current.keys, root.Version(k.Version))
		}
	}
	if names != nil {
		if err := current.do(ctx, queue, len(names)); err != nil {
			return false, err
		}
	}
	j.keys = append(j.keys, current.keys...)
	j.args = []any{c.All, len(c.Versions), len(names)}
	for i := range names {
		j.args = append(j.args, server.Text(current.reply, i))
	}
	for _, k := range c.Keys {
		at := server.Text(current.reply, slices.Index(names, k.Version))
		j.keys = append(j.keys, root.Entry(k.Table, version.Value(at), k.Text))
	}

	if len(c.Tags) > 0 {
		j.keys = append(j.keys, root.Tags())
		for _, tag := range c.Tags {
			j.args = append(j.args, tag)
		}
	}
	if err := j.do(ctx, queue, len(j.keys)+len(c.Tags)); err != nil {
		return false, err
	}
	return len(j.reply) > 0, nil
}
