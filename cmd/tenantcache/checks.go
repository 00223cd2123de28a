package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	roundTrips = 9
	// A miss takes three round trips or more, so past this it is plainly slow.
	slowRoundTrip = 20 * time.Millisecond
	// An offset does no harm, but one this large says that a clock is not kept in step.
	clockOffset = time.Second
)

// info is the fields of a server's INFO.
type info map[string]string

func (i info) number(field string) int64 {
	n, _ := strconv.ParseInt(i[field], 10, 64) // a field that is not given is 0
	return n
}

// checkServer checks one primary.
func (s *session) checkServer(ctx context.Context, primary redis.UniversalClient) []finding {
	findings := s.checkTiming(ctx, primary)
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	reply, err := primary.Info(ctx).Result()
	i := make(info)
	for line := range strings.Lines(reply) {
		if field, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			i[field] = value
		}
	}
	if err != nil || i["run_id"] == "" {
		return append(findings, found("identity", warning,
			"the server does not give INFO, so the cache cannot notice a failover or a restart that loses invalidations, "+
				"and eviction and replicas are not checked",
			"ACL SETUSER <user> +info; where that cannot be had, keep TTLs short and invalidate tenants after a failover"))
	}
	return append(findings, checkVersion(i), checkEviction(i), checkReplicas(i, s.replicas))
}

func checkVersion(i info) finding {
	name := "Redis " + i["redis_version"]
	if v := i["valkey_version"]; v != "" {
		name = "Valkey " + v
	}
	major, _, _ := strings.Cut(i["redis_version"], ".")
	if n, err := strconv.Atoi(major); err == nil && n < 7 {
		return found("version", failure, name+" is too old", "upgrade to Redis 7.0 or later, or to Valkey")
	}
	return found("version", fine, name, "")
}

func checkEviction(i info) finding {
	limit, policy := i.number("maxmemory"), i["maxmemory_policy"]
	usage := fmt.Sprintf("%s of %s used", i["used_memory_human"], i["maxmemory_human"])
	const evict = "CONFIG SET maxmemory-policy volatile-lru: every key of the cache has a TTL, and any may be evicted safely"
	switch {
	case limit == 0:
		return found("eviction", warning, "there is no maxmemory, so a flood of keys can take the machine's memory",
			"CONFIG SET maxmemory <bytes>, and "+evict)
	case policy == "noeviction" && i.number("used_memory") >= limit:
		return found("eviction", failure, "Redis is full and evicts nothing, so no new entry is cached: "+usage, "raise maxmemory, or "+evict)
	case policy == "noeviction":
		return found("eviction", warning, "the policy is noeviction, so once Redis is full no new entry is cached: "+usage, evict)
	case strings.HasPrefix(policy, "allkeys"):
		return found("eviction", warning, policy+" is safe for the cache, but also evicts raw data that has no TTL",
			"if the application keeps any here, "+evict)
	}
	return found("eviction", fine, fmt.Sprintf("%s, %s, %d keys evicted so far", policy, usage, i.number("evicted_keys")), "")
}

func checkReplicas(i info, waitFor int) finding {
	connected, inStep := int(i.number("connected_slaves")), 0
	for n := range connected {
		// A replica reports each second, so a lag of 1 is none.
		fields := strings.Split(i["slave"+strconv.Itoa(n)], ",")
		if slices.Contains(fields, "state=online") && (slices.Contains(fields, "lag=0") || slices.Contains(fields, "lag=1")) {
			inStep++
		}
	}
	detail := fmt.Sprintf("%s, %d in step", count(connected, "replica", "replicas"), inStep)
	switch {
	case waitFor > connected:
		return found("replicas", failure, fmt.Sprintf("%s, but invalidations wait for %d, so all fail", detail, waitFor),
			"add replicas, or lower Config.WaitForReplicas")
	case inStep < connected:
		return found("replicas", warning, detail, "look at the others' link and load: a failover to one loses what it lacks")
	case connected > 0 && waitFor == 0:
		return found("replicas", warning, detail+"; a failover can lose an invalidation, until the nodes notice it within a lease",
			fmt.Sprintf("if that is too long, set Config.WaitForReplicas and --wait-for-replicas to %d", connected))
	}
	return found("replicas", fine, detail, "")
}

// checkTiming measures the round trip and the clock, both with TIME.
func (s *session) checkTiming(ctx context.Context, primary redis.UniversalClient) []finding {
	var trips []time.Duration
	var offset, doubt time.Duration
	for range roundTrips {
		ctx, cancel := s.bounded(ctx)
		sent := time.Now()
		there, err := primary.Time(ctx).Result()
		trip := time.Since(sent)
		cancel()
		if err != nil {
			return []finding{found("clock", failure, "cannot read it: "+explain(err), "check that the server is up, and that the user has +time")}
		}
		if len(trips) == 0 || trip/2 < doubt {
			offset, doubt = there.Sub(sent.Add(trip/2)), trip/2
		}
		trips = append(trips, trip)
	}
	slices.Sort(trips)
	return []finding{checkRoundTrip(trips[len(trips)/2], s.lease), checkClock(offset, doubt)}
}

func checkRoundTrip(median, lease time.Duration) finding {
	detail := fmt.Sprintf("%v, the median of %d", span(median), roundTrips)
	switch {
	case median > lease/4:
		return found("round trip", failure, detail+"; nodes cannot renew their lease in time",
			fmt.Sprintf("move Redis closer, or raise Config.Lease to at least %v and Config.RedisTimeout to %v", span(8*median), span(4*median)))
	case median > slowRoundTrip:
		return found("round trip", warning, detail+"; a read that misses memory takes several",
			fmt.Sprintf("move Redis closer, see its SLOWLOG, and keep Config.RedisTimeout above %v", span(4*median)))
	}
	return found("round trip", fine, detail, "")
}

func checkClock(offset, doubt time.Duration) finding {
	detail := fmt.Sprintf("%v from this machine's, give or take %v", span(offset), span(doubt))
	if offset.Abs()-doubt > clockOffset {
		return found("clock", warning, detail+"; that does no harm, but a jump forward of Redis's clock ends leases early",
			"keep both in step with an NTP client that slews the clock and does not step it")
	}
	return found("clock", fine, detail, "")
}
