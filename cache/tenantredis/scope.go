// Package tenantredis confines a go-redis client to the tenant in each call's
// context, so that code which uses Redis directly cannot forget a prefix.
//
// After Scope, a key k is stored as <Prefix>tenant:{<tenant>}:@raw:k, beside
// the tenant's cache entries and out of their way. A command that cannot be
// confined is refused before anything is sent. Two things are beyond a
// client's sight: keys that a script does not declare, and subscriptions made
// other than through this package.
package tenantredis

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/remote"
)

// ErrRefused means that a command, or a kind of client, cannot be confined to
// a tenant. The error's text names it and says why.
var ErrRefused = errors.New("tenantredis: refused")

// Config holds the settings of a scoped client. The zero value is ready to use.
type Config struct {
	// Prefix goes before every key and channel. Use the cache's Prefix, so
	// that purging a tenant finds these keys too. It may hold no brace.
	Prefix string
}

// Scope makes rdb, and clients derived from it afterwards, put the context's
// tenant (see cache.WithTenant) on every key and on published channels. A
// command that takes keys and has no tenant fails with cache.ErrNoTenant.
//
// rdb is a standalone, Sentinel or Cluster client, and not the one given to
// cache.New. Call Scope before sharing it, and after adding other hooks. Scope
// reads the server's command table, so Redis must be up. If it fails, rdb is
// not scoped and the call can be repeated. On a client that is already scoped
// with the same Config it does nothing.
func Scope(ctx context.Context, rdb redis.UniversalClient, cfg Config) error {
	keyspace, err := remote.NewKeyspace(cfg.Prefix)
	if err != nil {
		return fmt.Errorf("tenantredis: %w", err)
	}
	if err := checkClient(rdb); err != nil {
		return err
	}
	s := &scope{keyspace: keyspace}

	// A cluster runs Watch on one node's client, past its own hooks. This comes
	// first, to reach the nodes that the calls below make the cluster create.
	cluster, sharded := rdb.(clusterClient)
	if sharded {
		cluster.OnNewNode(func(node *redis.Client) { node.AddHook(hook{scope: s}) })
	}
	switch earlier, err := scopeOf(ctx, rdb); {
	case err != nil:
		return err
	case earlier != nil && earlier.keyspace != keyspace:
		return fmt.Errorf("tenantredis: the client is already scoped, with the prefix %q", earlier.keyspace)
	case earlier != nil:
		return nil
	}
	infos, err := rdb.Command(ctx).Result()
	if err != nil {
		return fmt.Errorf("tenantredis: reading the server's table with COMMAND: %w", err)
	}
	if err := preventFullDuplex(rdb); err != nil {
		return err
	}
	if sharded {
		// For nodes made before Scope. A second hook on a node changes nothing.
		if err := cluster.ForEachShard(ctx, func(_ context.Context, node *redis.Client) error {
			node.AddHook(hook{scope: s})
			return nil
		}); err != nil {
			return fmt.Errorf("tenantredis: listing the cluster's nodes: %w", err)
		}
	}
	commands := newTable(infos)
	s.commands.Store(&commands)
	rdb.AddHook(hook{scope: s, sharded: sharded})
	return nil
}

type commonKey struct{}

// Common returns a context in which a scoped client reaches the keys and
// channels that all tenants share, such as a count of everyone online. It
// carries no tenant; cache.WithTenant on it leads back to a tenant's own.
func Common(ctx context.Context) context.Context {
	return context.WithValue(cache.WithTenant(ctx, ""), commonKey{}, true)
}

type clusterClient interface {
	Options() *redis.ClusterOptions
	OnNewNode(fn func(*redis.Client))
	ForEachShard(ctx context.Context, fn func(context.Context, *redis.Client) error) error
}

// checkClient refuses clients that answer, route or send a command by what it
// was before the hook changed it.
func checkClient(rdb redis.UniversalClient) error {
	const caching = "a client with client-side caching"
	switch c := rdb.(type) {
	case *redis.AutoPipeliner:
		return refuse("an AutoPipeliner", "it drops the context that holds the tenant")
	case *redis.Ring:
		return refuse("a Ring", "it picks a shard by the unscoped key; use a Cluster, or scope one client for each server")
	case interface{ Options() *redis.Options }:
		if opt := c.Options(); opt.ClientSideCacheConfig != nil || opt.ClientSideCache != nil {
			return refuse(caching, "its memory is shared by all tenants")
		}
	case clusterClient:
		if c.Options().ClientSideCacheConfig != nil {
			return refuse(caching, "its memory is shared by all tenants")
		}
		if c.Options().DisableRoutingPolicies {
			return refuse("a cluster client with DisableRoutingPolicies", "it picks a node by the unscoped key")
		}
	default:
		return refuse(fmt.Sprintf("a client of type %T", rdb), "pass a *redis.Client or a *redis.ClusterClient")
	}
	return nil
}

// preventFullDuplex settles the kind of rdb's two auto-pipeliners, which the
// first call for each decides. A full-duplex one sends commands before any
// hook has run; an ordinary one only loses the tenant, and so fails safely.
func preventFullDuplex(rdb redis.UniversalClient) error {
	for _, get := range []func(*redis.AutoPipelineOptions) (*redis.AutoPipeliner, error){
		rdb.AutoPipelineWithOptions, rdb.AsyncAutoPipelineWithOptions,
	} {
		pipeliner, err := get(&redis.AutoPipelineOptions{})
		if err != nil {
			return fmt.Errorf("tenantredis: %w", err)
		}
		if pipeliner.Config().FullDuplex {
			return refuse("a client with full-duplex auto-pipelining", "it sends commands before they are scoped")
		}
	}
	return nil
}

func refuse(what, why string) error { return fmt.Errorf("%w %s: %s", ErrRefused, what, why) }
