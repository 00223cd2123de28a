package tenantcache_test

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

func wantRefused(t *testing.T, cfg cache.Config, says ...string) {
	t.Helper()
	c, err := cache.New(t.Context(), cfg)
	if err == nil {
		_ = c.Close()
		t.Fatalf("New succeeded, want an error that says %q", says)
	}
	wantErr(t, err, cache.ErrConfig, says...)
}

func TestNewRefusesABadConfig(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client()
	for says, cfg := range map[string]cache.Config{
		"Redis is nil":    {},
		"nil *redis":      {Redis: (*redis.Client)(nil)},
		"SingleProcess":   {Redis: rdb, SingleProcess: true},
		"brace":           {Redis: rdb, Prefix: "{app}:"},
		"Lease":           {Redis: rdb, Lease: 2},
		"LocalBytes":      {Redis: rdb, LocalBytes: 256},
		"RedisTimeout":    {Redis: rdb, RedisTimeout: 300},
		"LoadTimeout":     {Redis: rdb, LoadTimeout: -time.Second},
		"UpdateTimeout":   {Redis: rdb, UpdateTimeout: 30},
		"MaxLoads":        {Redis: rdb, MaxLoads: -1},
		"WaitForReplicas": {Redis: rdb, WaitForReplicas: -1},
		"Versions":        {Redis: rdb, Versions: []cache.Version{""}},
	} {
		wantRefused(t, cfg, says)
	}
}

func TestNewRefusesAClientThatCannotKeepThePromises(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"one": server.Addr}})
	defer ring.Close()
	type wrapper struct{ redis.UniversalClient }
	wantRefused(t, steadyConfig(ring), "Ring")
	wantRefused(t, steadyConfig(&wrapper{ring}), "Ring")
	wantRefused(t, steadyConfig(server.Replica().Client()), "replica")
	fixture.Start(t, steadyConfig(&wrapper{server.Client()}), new(fixture.DB))
}

func TestNewRefusesWrongCredentials(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	fixture.Must(t, s.rdb.ConfigSet(t.Context(), "requirepass", "right").Err())
	login := func(password string, db int) cache.Config {
		return steadyConfig(s.server.Client(func(opt *redis.Options) { opt.Password, opt.DB = password, db }))
	}
	wantRefused(t, login("wrong", 0), "wrong user name or password")
	wantRefused(t, login("", 0), "password is required")
	wantRefused(t, login("right", 99), "database number")
	s.start(login("right", 0)).Warm("acme", 100, "admin")
}

func TestNewSucceedsWhileRedisIsAway(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ leave, back func(*redistest.Server) }{
		"down":   {(*redistest.Server).Kill, (*redistest.Server).Restart},
		"silent": {(*redistest.Server).Pause, (*redistest.Server).Resume},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			c.leave(s.server)
			n := fixture.Start(t, hastyConfig(s.server.Client()), s.db)
			for range 2 {
				wantFrom(t, n, "acme", 100, "admin", cache.FromLoader)
			}
			wantEqual(t, n.Health().OK, false)
			c.back(s.server)
			n.Warm("acme", 100, "admin")
			waitHealthy(t, n)
		})
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	s, server := newSiteWithoutServer(t), redistest.StartTLS(t)
	s.revokeEverywhere(s.start(steadyConfig(server.Client())), s.start(steadyConfig(server.Client())), "acme")
	wantRefused(t, steadyConfig(server.Client(func(opt *redis.Options) { opt.TLSConfig = new(tls.Config) })), "TLS", "certificate")
}

func TestApplicationsOnOneServerNeverMeet(t *testing.T) {
	t.Parallel()
	for name, other := range map[string]struct {
		prefix string
		db     int
	}{"by prefix": {prefix: "billing:"}, "by database number": {db: 1}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ours, theirs := newSite(t), newSiteWithoutServer(t)
			theirs.db.Set("acme", 100, "theirs")
			link := redistest.NewProxy(t, ours.server.Addr)
			theirNode := func() *fixture.Node {
				cfg := steadyConfig(link.Client(func(opt *redis.Options) { opt.DB = other.db }))
				cfg.Prefix = other.prefix
				return theirs.start(cfg)
			}
			neighbour := theirNode()
			neighbour.Warm("acme", 100, "theirs")
			wantEqual(t, len(ours.rdb.Keys(t.Context(), "tenant*").Val()), 0)

			// Nor does one application wait for the other's nodes.
			link.Subscribers().Hold()
			a := ours.node()
			ours.revokeEverywhere(a, ours.node(), "acme")
			fixture.Must(t, a.Purge(promptly(t), "acme"))
			wantEqual(t, ours.rdb.PubSubNumSub(t.Context(), controlChannel).Val()[controlChannel], 2)
			link.Heal()

			late := theirNode()
			bump(t, late, "other")
			wantFrom(t, neighbour, "acme", 100, "theirs", cache.FromMemory)
			wantFrom(t, late, "acme", 100, "theirs", cache.FromRedis)
		})
	}
}

func TestAServerThatHidesItsIdentity(t *testing.T) {
	t.Parallel()
	wantEqual(t, len(backendHealth(newSite(t).node()).Limitations), 0)
	for name, args := range map[string][]string{
		"INFO renamed": {"--rename-command", "INFO", ""},
		"INFO denied":  {"--user", "default", "on", "nopass", "~*", "&*", "+@all", "-info"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, args...)
			n := s.node()
			s.revokeEverywhere(n, s.node(), "acme")
			if h := n.Health(); !h.OK || len(h.Backends[0].Limitations) != 1 || !strings.Contains(h.Backends[0].Limitations[0], "failover") {
				t.Errorf("Health says %+v", h)
			}
		})
	}
}

func TestOnMiniredis(t *testing.T) {
	t.Parallel()
	for name, skew := range map[string]time.Duration{"in step": 0, "ten minutes ahead": 10 * time.Minute, "ten minutes behind": -10 * time.Minute} {
		t.Run("with its clock "+name, func(t *testing.T) {
			t.Parallel()
			s, server := newSiteWithoutServer(t), miniredis.RunT(t)
			node := func() *fixture.Node {
				rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
				t.Cleanup(func() { _ = rdb.Close() })
				if skew != 0 {
					// A time that was set stands still, so it is set again and again.
					tick := func(redis.Cmder) { server.SetTime(time.Now().Add(skew)) }
					tick(nil)
					rdb.AddHook(afterReply(tick))
				}
				// Shorter than the skew, so that mixing the clocks up would show.
				return s.start(steadyConfig(rdb), func(spec *fixture.Spec) { spec.TTL = 5 * time.Minute })
			}
			a, b := node(), node()
			s.revokeEverywhere(a, b, "acme")
			fixture.Must(t, a.Update(promptly(t), "acme", a.Roles.Keys(100), s.commit("owner")))
			b.Want("acme", 100, "owner")
			wantDoubles(t, newBatchTable(t, a).begin(1, 2, -3).get(), 1, 2)
			wantValue(t, newBatchTable(t, b).Table, "acme", 2, 4, cache.FromRedis)
			fixture.Must(t, a.Purge(promptly(t), "acme"))
			fixture.Must(t, b.Close())
			bump(t, a, "acme")
			wantEqual(t, roleCounts(a).RedisErrors, 0)
		})
	}
}
