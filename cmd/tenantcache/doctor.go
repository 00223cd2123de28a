package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/remote"
)

// A level is how bad a finding is.
type level string

const (
	fine    level = "ok"
	warning level = "warn" // the cache works, but worse than it could
	failure level = "fail"
)

// A finding is the result of one check. Any but a fine one has a remedy.
type finding struct {
	Check  string `json:"check"`
	Server string `json:"server,omitempty"`
	Level  level  `json:"level"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

func found(check string, l level, detail, remedy string) finding {
	return finding{Check: check, Level: l, Detail: detail, Remedy: remedy}
}

type diagnosis struct {
	OK       bool      `json:"ok"`
	Findings []finding `json:"findings"`
}

func (d diagnosis) lines() (lines []string) {
	for _, f := range d.Findings {
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s", f.Level, strings.TrimSpace(f.Check+" "+f.Server), f.Detail))
		if f.Remedy != "" {
			lines = append(lines, "\t\tRemedy: "+f.Remedy)
		}
	}
	return lines
}

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check that a Redis is fit for the cache",
		Long: `Check the ACL rights, the nodes' leases, and on each primary the version, eviction,
replicas, clock and round trip, and give a remedy for each problem. Run it where
the application runs, with its URL, --prefix, --lease and --wait-for-replicas.
A warning leaves the exit code 0.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			e, err := a.start(cmd)
			if err != nil {
				return err
			}
			findings := a.diagnose(cmd.Context(), e)
			ok := !slices.ContainsFunc(findings, func(f finding) bool { return f.Level == failure })
			if a.print(diagnosis{OK: ok, Findings: findings}); !ok {
				return errors.New("a check failed")
			}
			return nil
		},
	}
}

const reachRemedy = "check the address, the user and password, and that the scheme is rediss:// for TLS, with --cacert for a private authority"

func (a *app) diagnose(ctx context.Context, e *endpoint) []finding {
	s, err := a.connect(ctx, e)
	if err != nil {
		return []finding{found("connection", failure, explain(err), reachRemedy)}
	}
	defer s.close()
	rights := s.checkRights(ctx)
	findings := []finding{found("connection", fine, e.name, ""), rights}
	if rights.Level != failure {
		findings = append(findings, s.checkLeases(ctx))
	}

	var mu sync.Mutex
	var ofServers []finding
	if err := s.client.EachPrimary(ctx, func(ctx context.Context, primary redis.UniversalClient) error {
		its := s.checkServer(ctx, primary)
		mu.Lock()
		defer mu.Unlock()
		for _, f := range its {
			if shard, ok := primary.(*redis.Client); ok && s.client.Sharded() {
				f.Server = shard.Options().Addr
			}
			ofServers = append(ofServers, f)
		}
		return nil
	}); err != nil {
		findings = append(findings, found("primaries", failure, explain(err), "check that the Cluster is up, and that the user has +cluster|slots"))
	}
	slices.SortStableFunc(ofServers, func(a, b finding) int { return cmp.Compare(a.Server, b.Server) })
	return append(findings, ofServers...)
}

// The commands that the library and this program send, or their scripts run.
const commands = "+eval +evalsha +time +info +ping +select +wait +publish +subscribe " +
	"+mget +set +del +exists +pexpire +scan +unlink +hset +hdel +hmget +hgetall +xadd +xrange " +
	"+zadd +zrem +zcard +zscore +zmscore +zrange +zrangebyscore +zremrangebyrank +command +asking +cluster|slots +cluster|shards +readonly"

func (s *session) grant() string {
	prefix := remote.Literal(s.prefix)
	return fmt.Sprintf("ACL SETUSER <user> ~%[1]stenant:* ~%[1]stenantcache:* &%[1]stenantcache:* %s", prefix, commands)
}

// checkRights starts a node, which tries each command that it will need.
func (s *session) checkRights(ctx context.Context) finding {
	c, err := s.cache(ctx)
	switch {
	case errors.Is(err, cache.ErrConfig) && strings.Contains(err.Error(), "ACL"):
		return found("rights", failure, explain(err), s.grant())
	case err != nil:
		return found("rights", failure, explain(err), "give the application the primary of a Redis 7.0 or later, with no command renamed")
	}
	if h := c.Health().Backends[0]; len(h.Problems) > 0 {
		return found("rights", failure, "a node cannot start: "+explain(errors.New(strings.Join(h.Problems, "; "))),
			"mend what the other checks find; the server must take scripts and subscriptions, and have the replicas that are waited for")
	}

	// No tenant can have this key, and it is never made.
	probe := s.prefix + "tenant:{@check}:none"
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	primary, err := s.client.Primary(ctx, probe)
	if err == nil {
		err = cmp.Or(primary.Scan(ctx, 0, remote.Literal(probe), 1).Err(), primary.Unlink(ctx, probe).Err())
	}
	if err != nil {
		return found("rights", warning, "the cache works, but not Purge or most of this program: "+explain(err), s.grant())
	}
	return found("rights", fine, "every command, key and channel that the cache uses is allowed", "")
}

func (s *session) checkLeases(ctx context.Context) finding {
	nodes, err := s.nodes(ctx)
	if err != nil {
		return found("leases", failure, explain(err), reachRemedy)
	}
	if len(nodes) == 0 {
		return found("leases", warning, fmt.Sprintf("no node holds a lease under prefix %q", s.prefix),
			"if the application is running and has read something, check --prefix and the database number")
	}
	lease := nodes[0].Lease
	if i := slices.IndexFunc(nodes, func(n node) bool { return n.Lease != lease }); i >= 0 {
		return found("leases", warning, fmt.Sprintf("nodes use different leases, such as %v and %v", lease, nodes[i].Lease),
			"use one Config.Lease everywhere: after Redis loses its data, an invalidation may not wait for a longer one")
	}
	if lease > span(s.lease) {
		return found("leases", warning, fmt.Sprintf("the nodes' lease is %v, longer than --lease", lease),
			fmt.Sprintf("give this program --lease %v, so that it waits long enough after Redis loses its data", lease))
	}
	if i := slices.IndexFunc(nodes, func(n node) bool { return n.Late }); i >= 0 {
		return found("leases", warning, fmt.Sprintf("node %s (%s) has missed a renewal", text(nodes[i].ID), text(nodes[i].Process)),
			"look at that process's load and its link to Redis; if it is often late, raise Config.Lease")
	}
	return found("leases", fine, fmt.Sprintf("%s, with a lease of %v", count(len(nodes), "node", "nodes"), lease), "")
}
