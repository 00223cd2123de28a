package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/cachehttp"
)

// A nodeEndpoint runs on one node, with the tenant in the request's context.
type nodeEndpoint func(*node, *http.Request) (any, error)

func (a *app) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", pageFile("index.html"))
	mux.Handle("GET /app.js", pageFile("app.js"))
	mux.Handle("GET /style.css", pageFile("style.css"))

	mux.Handle("GET /api/tenants", endpoint(func(r *http.Request) (any, error) { return a.store.directory(r.Context()) }))
	mux.Handle("GET /api/nodes", endpoint(a.getNodes))
	mux.Handle("POST /api/nodes/{node}/cut", a.setLink(true))
	mux.Handle("POST /api/nodes/{node}/reconnect", a.setLink(false))

	route := func(method, path string, e nodeEndpoint) {
		mux.Handle(method+" /api/nodes/{node}/tenants/{tenant}"+path, a.onNode(e))
	}
	route("GET", "/users/{user}/roles", func(n *node, r *http.Request) (any, error) { return readUser(r, n.roles) })
	route("GET", "/users/{user}/menus", func(n *node, r *http.Request) (any, error) { return readUser(r, n.menus) })
	route("PUT", "/users/{user}/roles/{role}", changeRole)
	route("DELETE", "/users/{user}/roles/{role}", changeRole)
	route("GET", "/config/{key}", func(n *node, r *http.Request) (any, error) { return readNamed(r, n.config, "key") })
	route("PUT", "/config/{key}", putConfig)
	route("GET", "/dictionaries/{name}", func(n *node, r *http.Request) (any, error) { return readNamed(r, n.dictionaries, "name") })
	route("PUT", "/dictionaries/{name}/{code}", putLabel)
	route("POST", "/users/{user}/chat", postChat)
	route("GET", "/chat", getChat)
	route("PUT", "/users/{user}/online", putOnline)
	route("GET", "/online", getOnline)
	return protect(mux)
}

// tenantOf trusts the path, because the demo has no login. A real backend must
// take the tenant from the authenticated session.
func tenantOf(r *http.Request) cache.Tenant { return cache.Tenant(r.PathValue("tenant")) }

// onNode stands in for a load balancer: the path chooses the node.
func (a *app) onNode(e nodeEndpoint) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, err := a.nodeOf(r)
		if err == nil && !slices.Contains(a.tenants, tenantOf(r)) {
			err = refuse(http.StatusNotFound, "no such tenant; /api/tenants lists them")
		}
		if err != nil {
			reply(w, nil, err)
			return
		}
		serve := endpoint(func(r *http.Request) (any, error) { return e(n, r) })
		cachehttp.Middleware(n.cache, tenantOf)(serve).ServeHTTP(w, r)
	})
}

func (a *app) nodeOf(r *http.Request) (*node, error) {
	i, err := strconv.Atoi(r.PathValue("node"))
	if err != nil || i < 1 || i > len(a.nodes) {
		return nil, refuse(http.StatusNotFound, "no such node; they are 1 to %d", len(a.nodes))
	}
	return a.nodes[i-1], nil
}

type nodeStatus struct {
	Node    int                    `json:"node"`
	Cut     bool                   `json:"cut"`
	Leased  bool                   `json:"leased"`
	LeaseMS int64                  `json:"leaseMs"`
	Reads   map[cache.Source]int64 `json:"reads"`
}

func (a *app) getNodes(*http.Request) (any, error) {
	all := make([]nodeStatus, len(a.nodes))
	for i, n := range a.nodes {
		reads := make(map[cache.Source]int64)
		for _, counts := range n.cache.Stats().Tables {
			reads[cache.FromMemory] += counts.MemoryHits
			reads[cache.FromRedis] += counts.RedisHits
			reads[cache.FromLoader] += counts.Misses
		}
		all[i] = nodeStatus{i + 1, n.link.cut.Load(), n.cache.Health().Backends[0].Leased, a.lease.Milliseconds(), reads}
	}
	return all, nil
}

func (a *app) setLink(cut bool) endpoint {
	return func(r *http.Request) (any, error) {
		n, err := a.nodeOf(r)
		if err != nil {
			return nil, err
		}
		n.link.cut.Store(cut)
		return a.getNodes(r)
	}
}

// An answer is a value, the tier that gave it, and the time that took.
type answer[V any] struct {
	Value  V            `json:"value"`
	Source cache.Source `json:"source"`
	TookNS int64        `json:"tookNs"`
}

func read[K comparable, V any](ctx context.Context, table *cache.Table[K, V], what string, key K) (answer[V], error) {
	began := time.Now()
	got, err := table.Read(ctx, cache.TenantFrom(ctx), key)
	if err != nil {
		return answer[V]{}, fmt.Errorf("%s %#v: %w", what, key, err)
	}
	return answer[V]{got.Value, got.Source, time.Since(began).Nanoseconds()}, nil
}

func readUser[V any](r *http.Request, table *cache.Table[int64, V]) (any, error) {
	user, err := userID(r)
	if err != nil {
		return nil, err
	}
	return read(r.Context(), table, "user", user)
}

func readNamed[V any](r *http.Request, table *cache.Table[string, V], wildcard string) (any, error) {
	if err := checkPath(r, wildcard); err != nil {
		return nil, err
	}
	return read(r.Context(), table, wildcard, r.PathValue(wildcard))
}

// knownUser returns the path's user, if the tenant has one of that id.
func knownUser(n *node, r *http.Request) (int64, error) {
	user, err := userID(r)
	if err == nil {
		_, err = read(r.Context(), n.roles, "user", user)
	}
	return user, err
}

// A receipt says that a write is committed. Unless it is Confirmed, other
// nodes may serve the old value until the cache's retry gets through.
type receipt struct {
	Confirmed bool  `json:"confirmed"`
	TookNS    int64 `json:"tookNs"`
}

func write(r *http.Request, update func(context.Context, cache.Tenant) error) (any, error) {
	began := time.Now()
	err := update(r.Context(), cache.TenantFrom(r.Context()))
	if err != nil && !errors.Is(err, cache.ErrNotConfirmed) {
		return nil, err
	}
	return receipt{err == nil, time.Since(began).Nanoseconds()}, nil
}

func changeRole(n *node, r *http.Request) (any, error) {
	user, err := knownUser(n, r)
	if err := cmp.Or(err, checkPath(r, "role")); err != nil {
		return nil, err
	}
	return write(r, func(ctx context.Context, t cache.Tenant) error {
		return n.setRole(ctx, t, user, r.PathValue("role"), r.Method == http.MethodPut)
	})
}

func putConfig(n *node, r *http.Request) (any, error) {
	value, err := bodyText(r)
	if err := cmp.Or(checkPath(r, "key"), err); err != nil {
		return nil, err
	}
	return write(r, func(ctx context.Context, t cache.Tenant) error {
		return n.setConfig(ctx, t, r.PathValue("key"), value)
	})
}

func putLabel(n *node, r *http.Request) (any, error) {
	label, err := bodyText(r)
	if err := cmp.Or(checkPath(r, "name"), checkPath(r, "code"), err); err != nil {
		return nil, err
	}
	return write(r, func(ctx context.Context, t cache.Tenant) error {
		return n.setLabel(ctx, t, r.PathValue("name"), r.PathValue("code"), label)
	})
}

func postChat(n *node, r *http.Request) (any, error) {
	user, userErr := knownUser(n, r)
	text, err := bodyText(r)
	if err := cmp.Or(userErr, err); err != nil {
		return nil, err
	}
	m, err := n.chat.send(r.Context(), user, text)
	return m, needsRedis(err)
}

type chatLog struct {
	Saved  []message `json:"saved"`
	Queued int64     `json:"queued"`
}

func getChat(n *node, r *http.Request) (any, error) {
	// The queue first: a message that is saved meanwhile shows twice, not never.
	queued, err := n.chat.queued(r.Context())
	if err != nil {
		return nil, needsRedis(err)
	}
	saved, err := n.store.messages(r.Context(), cache.TenantFrom(r.Context()))
	return chatLog{saved, queued}, err
}

func putOnline(n *node, r *http.Request) (any, error) {
	user, err := knownUser(n, r)
	if err != nil {
		return nil, err
	}
	if err := markOnline(r.Context(), n.raw, user, time.Now()); err != nil {
		return nil, needsRedis(err)
	}
	return getOnline(n, r)
}

func getOnline(n *node, r *http.Request) (any, error) {
	online, err := whoIsOnline(r.Context(), n.raw, time.Now())
	return online, needsRedis(err)
}
