// Package server hides the differences between the go-redis clients that
// users bring: one server, Sentinel or Cluster.
package server

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

type cluster interface {
	Options() *redis.ClusterOptions
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error
}

// Client is a user's client and what is known about it.
type Client struct {
	rdb     redis.UniversalClient
	cluster cluster // nil for one primary

	// Name tells backends apart in errors and reports. It holds no password.
	Name string
	// DB is the database number, as far as the client tells.
	DB int
	// ReadsPrimary is false if a plain read may be answered by a replica or
	// from the client's own memory. A script never is.
	ReadsPrimary bool
	// Replicas is how many replicas RunDurably waits for.
	Replicas int
}

// New looks at rdb, without using the network, and refuses a kind of client
// that cannot keep the promises.
func New(rdb redis.UniversalClient, replicas int) (*Client, error) {
	c := &Client{rdb: rdb, Name: "Redis", Replicas: replicas}
	if v := reflect.ValueOf(rdb); v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, fmt.Errorf("the Redis client is a nil %T", rdb)
	}
	switch known := rdb.(type) {
	case interface{ Options() *redis.Options }:
		opt := known.Options()
		c.Name, c.DB = fmt.Sprintf("%s/%d", opt.Addr, opt.DB), opt.DB
		c.ReadsPrimary = opt.ClientSideCacheConfig == nil && opt.ClientSideCache == nil
	case cluster:
		opt := known.Options()
		c.Name, c.cluster = "cluster "+strings.Join(opt.Addrs, ","), known
		// A user's own NewClient may switch client-side caching on for each shard.
		stock := reflect.ValueOf(opt.NewClient).Pointer() == reflect.ValueOf(redis.NewClient).Pointer()
		c.ReadsPrimary = stock && !opt.ReadOnly && !opt.RouteByLatency && !opt.RouteRandomly && opt.ClientSideCacheConfig == nil
	case interface{ Options() *redis.RingOptions }:
		return nil, errors.New("a Ring moves keys when a shard is down, which would undo invalidations: " +
			"use a Cluster, or Config.Route with one client for each server")
	default:
		// Only a client of one primary accepts a WATCH of no keys.
		if rdb.Watch(context.Background(), func(*redis.Tx) error { return nil }) != nil {
			return nil, fmt.Errorf("%T hides a Cluster or a Ring: pass the go-redis client itself", rdb)
		}
	}
	return c, nil
}

// Redis returns the user's client.
func (c *Client) Redis() redis.UniversalClient { return c.rdb }

// Sharded reports whether one command may name keys of one slot only.
func (c *Client) Sharded() bool { return c.cluster != nil }

// Primary returns a client of the primary that holds key. On a cluster it
// uses the network until the client has learned the slots.
func (c *Client) Primary(ctx context.Context, key string) (redis.UniversalClient, error) {
	if c.cluster == nil {
		return c.rdb, nil
	}
	return c.cluster.MasterForKey(ctx, key)
}

// EachPrimary calls fn for every primary, concurrently.
func (c *Client) EachPrimary(ctx context.Context, fn func(context.Context, redis.UniversalClient) error) error {
	if c.cluster == nil {
		return fn(ctx, c.rdb)
	}
	return c.cluster.ForEachMaster(ctx, func(ctx context.Context, shard *redis.Client) error { return fn(ctx, shard) })
}

// Holders returns the primaries that may hold keys of key's slot: its owner
// and, while the slot is moving, where it is moving to. Keys move only that
// way, so a scan in this order misses none.
func (c *Client) Holders(ctx context.Context, key string) ([]redis.UniversalClient, error) {
	if c.cluster == nil {
		return []redis.UniversalClient{c.rdb}, nil
	}
	// Also brings the client's view of the slots up to date.
	var mu sync.Mutex
	var primaries []*redis.Client
	if err := c.cluster.ForEachMaster(ctx, func(_ context.Context, shard *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		primaries = append(primaries, shard)
		return nil
	}); err != nil {
		return nil, err
	}
	owner, err := c.cluster.MasterForKey(ctx, key)
	if err != nil {
		return nil, err
	}
	holders := []redis.UniversalClient{owner}
	err = owner.Exists(ctx, key).Err() // of a key that is not there
	if addr, moving := redis.IsAskError(err); moving {
		i := slices.IndexFunc(primaries, func(p *redis.Client) bool { return p.Options().Addr == addr })
		if i >= 0 {
			return append(holders, primaries[i]), nil
		}
	}
	return holders, err
}

// refusals maps what Redis says, also from inside a script, to its cause.
var refusals = []struct{ says, cause string }{
	{"WRONGPASS", "wrong user name or password"},
	{"NOAUTH", "a password is required"},
	{"without any password configured", "a password was given, but the server has none"},
	{"NOPERM", "the ACL user lacks a right"},
	{"The user executing the script", "the ACL user lacks a right"},
	{"ACL failure", "the ACL user lacks a right"},
	{"READONLY", "the client is connected to a replica, not the primary"},
	{"DB index is out of range", "no such database number"},
	{"tls: ", "TLS is misconfigured"},
	{"unknown command", "the server lacks a command; Redis 7.0 or later is needed"},
	{"Unsupported option", "the server is too old; Redis 7.0 or later is needed"},
}

// Refusal explains an error that comes from the set-up, and so will not pass
// by itself. It returns nil for any other.
func Refusal(err error) error {
	if err == nil {
		return nil
	}
	for _, r := range refusals {
		if strings.Contains(err.Error(), r.says) {
			return fmt.Errorf("%s: %w", r.cause, err)
		}
	}
	return nil
}
