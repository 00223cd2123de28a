package remote

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/internal/batch"
)

// How many keys one SCAN looks at: about a millisecond of Redis's time.
const scanStep = 1000

// Scan calls fn with the keys of a tenant that continue with pattern, a few at
// a time, and maybe none. It finds every key that exists from start to end.
func (s *Store) Scan(ctx context.Context, tenant, pattern string, fn func(keys []string) error) error {
	root := string(s.cfg.Keys.Tenant(tenant))
	var primaries []redis.UniversalClient
	if err := s.bounded(ctx, func(ctx context.Context) (err error) {
		primaries, err = s.cfg.Client.Holders(ctx, root)
		return err
	}); err != nil {
		return err
	}
	for _, primary := range primaries {
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			var keys []string
			err := s.bounded(ctx, func(ctx context.Context) (err error) {
				keys, cursor, err = primary.Scan(ctx, cursor, Literal(root)+pattern, scanStep).Result()
				return err
			})
			if err == nil {
				err = fn(keys)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Unlink removes keys, and returns how many there were.
func (s *Store) Unlink(ctx context.Context, keys []string) (int, error) {
	if len(keys) == 0 {
		return 0, nil
	}
	removed := 0
	if err := s.bounded(ctx, func(ctx context.Context) error {
		pipe := s.cfg.Client.Redis().Pipeline()
		size := scanStep
		if s.cfg.Client.Sharded() {
			size = 1 // a slot on the move takes commands of one key only
		}
		for part := range slices.Chunk(keys, size) {
			pipe.Unlink(ctx, part...)
		}
		cmds, err := pipe.Exec(ctx)
		for _, cmd := range cmds {
			removed += int(cmd.(*redis.IntCmd).Val())
		}
		return err
	}); err != nil {
		return 0, err
	}
	return removed, nil
}

// bounded runs fn under the time limit. After an error fn may still be
// running, so what it writes must not be read.
func (s *Store) bounded(ctx context.Context, fn func(context.Context) error) error {
	return s.chores.Do(ctx, fn, batch.Full)
}
