package tenantcache_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// The rights that the manual gives, for the prefix "app:".
const (
	neededRights = `~app:tenant:* ~app:tenantcache:* &app:tenantcache:*
		+eval +evalsha +time +subscribe +publish +mget +set +del +pexpire +hset +hmget +hgetall +hdel +xadd +xrange
		+zadd +zrem +zcard +zscore +zmscore +zrange +zrangebyscore +zremrangebyrank`
	identityRights     = "+info" // without it the cache works, and Health lists a limitation
	databaseRights     = "+select"
	replicaRights      = "+wait"
	purgeRights        = "+scan +unlink"
	clusterRights      = "+cluster|shards +ping +asking"
	clusterPurgeRights = "+exists" // also for WaitForReplicas
)

func setUser(t *testing.T, server *redistest.Server, rights ...string) {
	t.Helper()
	args := []any{"acl", "setuser", "cache", "reset", "on", ">secret"}
	for right := range strings.FieldsSeq(strings.Join(rights, " ")) {
		args = append(args, right)
	}
	fixture.Must(t, server.Client().Do(t.Context(), args...).Err())
}

func userConfig(rdb redis.UniversalClient) cache.Config {
	cfg := steadyConfig(rdb)
	cfg.Prefix = "app:"
	return cfg
}

func asUser(opt *redis.Options) { opt.Username, opt.Password = "cache", "secret" }

// useEverything runs every script, and returns a node.
func useEverything(t *testing.T, config func() cache.Config) *fixture.Node {
	t.Helper()
	s := newSiteWithoutServer(t)
	tagged := func(spec *fixture.Spec) {
		spec.Tags = func(int64, []fixture.Role) []string { return []string{"roles"} }
	}
	a, b := s.start(config(), tagged), s.start(config(), tagged)
	s.revokeEverywhere(a, b, "acme")
	fixture.Must(t, a.Update(promptly(t), "acme", cache.Tags("roles"), s.commit("owner")))
	b.Want("acme", 100, "owner")
	currentVersion(t, a, "acme", cache.PermissionVersion)
	fixture.Must(t, b.Close())
	bump(t, a, "acme")
	if h := a.Health(); !h.OK || len(h.Backends[0].Limitations) > 0 {
		t.Errorf("Health says %+v", h)
	}
	return a
}

// wantNothingDenied leaves out what go-redis tries on each new connection, and does without.
func wantNothingDenied(t *testing.T, server *redistest.Server) {
	t.Helper()
	denials, err := server.Client().ACLLog(t.Context(), 100).Result()
	fixture.Must(t, err)
	for _, d := range denials {
		if !strings.HasPrefix(d.Object, "client|") {
			t.Errorf("%s %s was denied", d.Reason, d.Object)
		}
	}
}

func TestTheDocumentedRightsAreEnough(t *testing.T) {
	t.Parallel()
	t.Run("one server", func(t *testing.T) {
		t.Parallel()
		server := redistest.Start(t)
		setUser(t, server, neededRights, identityRights)
		useEverything(t, func() cache.Config { return userConfig(server.Client(asUser)) })
		wantNothingDenied(t, server)
	})
	t.Run("a database number, replicas and Purge", func(t *testing.T) {
		t.Parallel()
		server := redistest.Start(t)
		server.Replica()
		config := func() cache.Config {
			cfg := userConfig(server.Client(asUser, func(opt *redis.Options) { opt.DB = 1 }))
			cfg.WaitForReplicas = 1
			return cfg
		}
		setUser(t, server, neededRights, identityRights, databaseRights, replicaRights, purgeRights)
		fixture.Must(t, useEverything(t, config).Purge(promptly(t), "acme"))
		wantNothingDenied(t, server)

		setUser(t, server, neededRights, databaseRights)
		wantRefused(t, config(), "ACL", "wait")
		setUser(t, server, neededRights, replicaRights)
		wantRefused(t, config(), "ACL", "select")
	})
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		cluster := redistest.StartCluster(t)
		grant := func(rights ...string) {
			for _, server := range cluster.Servers {
				setUser(t, server, append(rights, neededRights, identityRights)...)
			}
		}
		config := func() cache.Config {
			return userConfig(cluster.Client(func(opt *redis.ClusterOptions) { opt.Username, opt.Password = "cache", "secret" }))
		}
		grant(clusterRights)
		n := useEverything(t, config)
		cluster.BeginMove("{acme}").Keys(100)
		bump(t, n, "acme")
		grant(clusterRights, purgeRights, clusterPurgeRights)
		fixture.Must(t, n.Purge(promptly(t), "acme"))
		for _, server := range cluster.Servers {
			wantNothingDenied(t, server)
		}

		grant()
		wantRefused(t, config(), "ACL", "cluster")
	})
}

func TestNewRefusesAUserWhoLacksAnyNeededRight(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	// Redis knows the scripts already, as it does for every node but the first.
	useEverything(t, func() cache.Config { return userConfig(server.Client()) })
	rights := strings.Fields(neededRights)
	for i, missing := range rights {
		t.Run(missing, func(t *testing.T) {
			setUser(t, server, slices.Concat(rights[:i], rights[i+1:])...)
			wantRefused(t, userConfig(server.Client(asUser)), "ACL")
		})
	}
}
