package cache

import (
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/dgryski/go-rendezvous"
	"github.com/redis/go-redis/v9"
)

// Spread returns a Config.Route that spreads tenants evenly over servers, by
// rendezvous hashing of their names in the map. Every node and every release
// places a tenant alike, and a new server takes tenants only for itself.
func Spread(servers map[string]redis.UniversalClient) func(Tenant) redis.UniversalClient {
	servers = maps.Clone(servers)
	ring := rendezvous.New(slices.Sorted(maps.Keys(servers)), xxhash.Sum64String)
	return func(t Tenant) redis.UniversalClient { return servers[ring.Lookup(string(t))] }
}

// backendOf returns the backend that a tenant is read from.
func (c *Cache) backendOf(t Tenant) (*backend, error) {
	if c.cfg.Route == nil {
		return c.home, nil
	}
	return c.backend(c.cfg.Route(t))
}

// backendsOf returns every backend that some node may read a tenant from.
func (c *Cache) backendsOf(t Tenant) ([]*backend, error) {
	if c.cfg.SingleProcess {
		return nil, nil
	}
	own, err := c.backendOf(t)
	if err != nil {
		return nil, err
	}
	if c.cfg.AlsoInvalidate != nil {
		if rdb := c.cfg.AlsoInvalidate(t); rdb != nil {
			other, err := c.backend(rdb)
			return slices.Compact([]*backend{own, other}), err
		}
	}
	return []*backend{own}, nil
}
