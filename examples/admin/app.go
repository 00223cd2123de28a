package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/embedded"
)

// app is the whole demo: one database, one Redis and three nodes.
type app struct {
	store   *store
	tenants []cache.Tenant
	nodes   []*node
	lease   time.Duration
	closers []func() error // run last first
}

// start runs the demo on server, or on an embedded one if that is nil.
func start(ctx context.Context, server *redis.Options, lease time.Duration) (_ *app, err error) {
	a := &app{lease: lease}
	defer func() {
		if err != nil {
			err = errors.Join(err, a.close())
		}
	}()
	if err := a.openDatabase(ctx); err != nil {
		return nil, fmt.Errorf("making the database: %w", err)
	}

	// The database is new on each start, so what an earlier run left in Redis is
	// wrong for it. A backend whose database lasts uses a fixed prefix.
	prefix := "demo:" + rand.Text()[:10] + ":"
	if server == nil {
		mini, err := embedded.Start()
		if err != nil {
			return nil, fmt.Errorf("starting miniredis: %w", err)
		}
		a.closers = append(a.closers, func() error { mini.Close(); return nil })
		defer mini.Settle(prefix) // once the nodes have started
		server = &redis.Options{Addr: mini.Addr()}
	}
	for range 3 {
		n, err := startNode(ctx, a.store, *server, prefix, lease)
		if err != nil {
			return nil, err
		}
		a.nodes, a.closers = append(a.nodes, n), append(a.closers, n.close)
	}
	a.closers = append(a.closers, a.startSavers())
	return a, nil
}

func (a *app) openDatabase(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "tenantcache-demo")
	if err != nil {
		return err
	}
	a.closers = append(a.closers, func() error { return os.RemoveAll(dir) })
	if a.store, err = openStore(ctx, dir); err != nil {
		return err
	}
	a.closers = append(a.closers, a.store.db.Close)
	tenants, err := a.store.tenants(ctx)
	for _, t := range tenants {
		a.tenants = append(a.tenants, t.ID)
	}
	return err
}

// startSavers has each node save queued chat twice a second, and once more
// when stop is called.
func (a *app) startSavers() (stop func() error) {
	done := make(chan struct{})
	var savers sync.WaitGroup
	for _, n := range a.nodes {
		savers.Go(func() {
			for stopped := false; !stopped; {
				select {
				case <-done:
					stopped = true
				case <-time.After(500 * time.Millisecond):
				}
				if err := a.saveChat(n); err != nil {
					slog.Warn("chat stays queued", "error", err)
				}
			}
		})
	}
	return func() error {
		close(done)
		savers.Wait()
		return nil
	}
}

// saveChat is a job, so no request gives it a tenant: it names each in turn.
func (a *app) saveChat(n *node) (err error) {
	if n.link.cut.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	for _, t := range a.tenants {
		err = errors.Join(err, n.chat.flush(cache.WithTenant(ctx, t)))
	}
	return err
}

func (a *app) close() (err error) {
	for _, n := range a.nodes {
		n.link.cut.Store(false) // so that each can finish its work in Redis
	}
	for _, closer := range slices.Backward(a.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
