package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/tenantredis"
)

// Permissions use cache.PermissionVersion. With versions of their own, the
// other tables stay cached when a role changes.
const (
	configVersion     cache.Version = "ConfigVersion"
	dictionaryVersion cache.Version = "DictVersion"
)

// A node is what one process of a real backend would hold. Nodes share only
// the database and the Redis server.
type node struct {
	store *store
	link  link
	rdb   *redis.Client // the cache's own
	raw   *redis.Client // confined to the tenant in each call's context
	chat  chat

	cache        *cache.Cache
	roles        *cache.Table[int64, []role]
	menus        *cache.Table[int64, []section]
	config       *cache.Table[string, string]
	dictionaries *cache.Table[string, []named[string]]
}

func startNode(ctx context.Context, s *store, server redis.Options, prefix string, lease time.Duration) (_ *node, err error) {
	n := &node{store: s}
	n.rdb, n.raw = n.link.client(server), n.link.client(server)
	n.chat = chat{rdb: n.raw, lockTTL: 10 * time.Second, save: s.saveMessages}
	defer func() {
		if err != nil {
			err = errors.Join(err, n.close())
		}
	}()
	if err := tenantredis.Scope(ctx, n.raw, tenantredis.Config{Prefix: prefix}); err != nil {
		return nil, fmt.Errorf("connecting to Redis at %s: %w", server.Addr, err)
	}
	if n.cache, err = cache.New(ctx, cache.Config{Redis: n.rdb, Prefix: prefix, Lease: lease, LocalBytes: 16 << 20}); err != nil {
		return nil, err
	}
	return n, n.defineTables()
}

func (n *node) defineTables() error {
	var errs [4]error
	n.roles, errs[0] = cache.Define(n.cache, cache.Spec[int64, []role]{Name: "UserRoles", Load: n.store.userRoles})
	// Menus come from roles, so the two share a version.
	n.menus, errs[1] = cache.Define(n.cache, cache.Spec[int64, []section]{
		Name: "UserRoleMenus",
		Load: func(ctx context.Context, t cache.Tenant, user int64) ([]section, error) {
			roles, err := n.roles.GetOrCreate(ctx, t, user)
			if err != nil {
				return nil, err
			}
			return n.store.menus(ctx, t, roles)
		},
	})
	n.config, errs[2] = cache.Define(n.cache, cache.Spec[string, string]{
		Name: "SysConfig", Version: configVersion, Load: n.store.config,
	})
	n.dictionaries, errs[3] = cache.Define(n.cache, cache.Spec[string, []named[string]]{
		Name: "Dict", Version: dictionaryVersion, Load: n.store.dictionary,
	})
	return errors.Join(errs[:]...)
}

// setRole returns nil once no node serves the user's old roles or menus.
func (n *node) setRole(ctx context.Context, t cache.Tenant, user int64, role string, held bool) error {
	return n.cache.Update(ctx, t, cache.PermissionVersion, func(ctx context.Context) error {
		return n.store.setRole(ctx, t, user, role, held)
	})
}

func (n *node) setConfig(ctx context.Context, t cache.Tenant, key, value string) error {
	return n.cache.Update(ctx, t, n.config.Keys(key), func(ctx context.Context) error {
		return n.store.setConfig(ctx, t, key, value)
	})
}

func (n *node) setLabel(ctx context.Context, t cache.Tenant, name, code, label string) error {
	return n.cache.Update(ctx, t, n.dictionaries.Keys(name), func(ctx context.Context) error {
		return n.store.setLabel(ctx, t, name, code, label)
	})
}

// close closes the cache before its client, which it needs to give its lease back.
func (n *node) close() (err error) {
	if n.cache != nil {
		err = n.cache.Close()
	}
	return errors.Join(err, n.rdb.Close(), n.raw.Close())
}
