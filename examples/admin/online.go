package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/tenantredis"
)

// onlineKey is a sorted set, scored by when each member was last seen. Each
// tenant has one, and there is a common one of everyone.
const onlineKey = "online"

// onlineFor is how long a user counts as online after being seen.
const onlineFor = 30 * time.Second

type presence struct {
	Users    []int64 `json:"users"`
	Everyone int64   `json:"everyone"`
}

func onlineSince(now time.Time) string { return strconv.FormatInt(now.Add(-onlineFor).UnixMilli(), 10) }

// markOnline notes that a user of ctx's tenant was seen.
func markOnline(ctx context.Context, rdb *redis.Client, user int64, now time.Time) error {
	mark := func(ctx context.Context, member string) error {
		_, err := rdb.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.ZAdd(ctx, onlineKey, redis.Z{Score: float64(now.UnixMilli()), Member: member})
			pipe.ZRemRangeByScore(ctx, onlineKey, "-inf", "("+onlineSince(now))
			pipe.Expire(ctx, onlineKey, onlineFor)
			return nil
		})
		return err
	}
	if err := mark(ctx, fmt.Sprint(user)); err != nil {
		return err
	}
	// User ids repeat across tenants, so the common set needs both.
	return mark(tenantredis.Common(ctx), fmt.Sprintf("%d %s", user, cache.TenantFrom(ctx)))
}

// whoIsOnline returns the users of ctx's tenant, and a count over all tenants.
func whoIsOnline(ctx context.Context, rdb *redis.Client, now time.Time) (p presence, err error) {
	p.Users = []int64{} // so that JSON has no null
	recent := redis.ZRangeArgs{Key: onlineKey, ByScore: true, Start: onlineSince(now), Stop: "+inf"}
	if err := rdb.ZRangeArgs(ctx, recent).ScanSlice(&p.Users); err != nil {
		return p, err
	}
	slices.Sort(p.Users)
	p.Everyone, err = rdb.ZCount(tenantredis.Common(ctx), onlineKey, onlineSince(now), "+inf").Result()
	return p, err
}
