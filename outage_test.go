package tenantcache_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// logLines counts what a logger writes.
type logLines struct{ atomic.Int64 }

func (l *logLines) Write(line []byte) (int, error) {
	l.Add(1)
	return len(line), nil
}

func TestAnOutageOfFiveSeconds(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var dials atomic.Int64
	var logged logLines
	cfg := hastyConfig(s.server.Client(func(opt *redis.Options) {
		opt.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			dials.Add(1)
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
	}))
	cfg.Logger = slog.New(slog.NewTextHandler(&logged, nil))
	n := s.start(cfg)
	n.Warm("acme", 100, "admin")

	s.server.Kill()
	waitUnleased(t, n)
	dials.Store(0)
	logged.Store(0)
	for end := time.Now().Add(5 * time.Second); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		wantFrom(t, n, "acme", 100, "admin", cache.FromLoader)
	}
	if dials, lines := dials.Load(), logged.Load(); dials > 400 || lines < 1 || lines > 6 {
		t.Errorf("%d dials and %d log lines", dials, lines)
	}
	if h := n.Health(); h.OK || len(h.Backends[0].Problems) == 0 {
		t.Errorf("Health says %+v", h)
	}

	s.server.Restart()
	n.Warm("acme", 100, "admin")
	waitHealthy(t, n)
}

func TestTheBreakerKeepsReadsAwayAndLetsThemBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.node().Want("acme", 100, "admin")
	var reads atomic.Int64
	n, link := s.linked(func(rdb redis.UniversalClient) cache.Config {
		rdb.AddHook(afterReply(func(cmd redis.Cmder) {
			if strings.Contains(cmd.String(), "tenant:{acme}") {
				reads.Add(1)
			}
		}))
		return hastyConfig(rdb)
	}, func(spec *fixture.Spec) { spec.LocalTTL = time.Millisecond })
	link.Cut()
	for range 200 {
		time.Sleep(time.Millisecond) // LocalTTL
		wantFrom(t, n, "acme", 100, "admin", cache.FromLoader)
	}
	if tried := reads.Load(); tried == 0 || tried > 20 {
		t.Errorf("%d of 200 reads tried Redis", tried)
	}
	wantEqual(t, roleCounts(n).RedisErrors, 200)

	link.Heal()
	redistest.Eventually(t, func() bool { return n.Want("acme", 100, "admin") == cache.FromRedis })
	wantEqual(t, backendHealth(n).OpenBreakers, 0)
}

// labelledGoroutines counts those that carry a pprof label with value.
func labelledGoroutines(t *testing.T, value string) (n int) {
	t.Helper()
	var profile bytes.Buffer
	fixture.Must(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	_, stacks, _ := strings.Cut(profile.String(), "\n")
	for stack := range strings.SplitSeq(stacks, "\n\n") {
		if strings.Contains(stack, strconv.Quote(value)) {
			count, err := strconv.Atoi(strings.Fields(stack)[0])
			fixture.Must(t, err)
			n += count
		}
	}
	return n
}

func TestASlowRedisPilesUpNoGoroutines(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	link := redistest.NewProxy(t, s.server.Addr)
	pprof.Do(t.Context(), pprof.Labels("test", t.Name()), func(ctx context.Context) {
		n := s.start(hastyConfig(link.Client()))
		link.Delay(time.Second)
		var readers sync.WaitGroup
		for uid := range int64(500) {
			readers.Go(func() {
				if err := errOf(roleOf(ctx, n, "acme", 1000+uid)); !errors.Is(err, cache.ErrNotFound) {
					t.Errorf("got %v", err)
				}
			})
		}
		readers.Wait()
	})
	if left := labelledGoroutines(t, t.Name()); left == 0 || left > 100 {
		t.Errorf("the node has %d goroutines after 500 reads", left)
	}
	link.Heal()
}

func TestAShortDeadlineStillGetsItsValue(t *testing.T) {
	t.Parallel()
	const deadline = 3 * time.Second // far less than steadyConfig's RedisTimeout
	for name, trouble := range map[string]struct{ before, duringLoad func(*redistest.Proxy) }{
		"Redis silent":                  {before: func(p *redistest.Proxy) { p.Silence() }},
		"Redis slow":                    {before: func(p *redistest.Proxy) { p.Delay(deadline / 5) }},
		"Redis silent from the load on": {duringLoad: func(p *redistest.Proxy) { p.Silence() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			n, link := s.linked(steadyConfig)
			n.Want("acme", 100, "admin")
			s.db.Set("acme", 101, "viewer")
			if trouble.before != nil {
				trouble.before(link)
			}
			stall := s.db.StallNext()
			read := beginRead(within(t, deadline), t, n, 101)
			if trouble.duringLoad != nil {
				waitFor(t, stall.Reached)
				trouble.duringLoad(link)
			}
			stall.Release()
			wantEqual(t, read.get(), "viewer")
		})
	}
}

func TestAFailedInvalidationIsRetried(t *testing.T) {
	eachRevocation(t, func(t *testing.T, revoke func(*fixture.Node) error) {
		s := newSite(t)
		reader := s.node()
		// The writer's lease holds, so only the failure can stop it serving.
		writer, link := s.linked(func(rdb redis.UniversalClient) cache.Config {
			cfg := hastyConfig(rdb)
			cfg.Lease = 10 * time.Second
			return cfg
		})
		s.warmTwo(reader)
		s.warmTwo(writer)
		link.Cut()
		s.db.Set("acme", 100, "viewer")
		wantErr(t, revoke(writer), cache.ErrNotConfirmed)
		wantEqual(t, backendHealth(writer).PendingInvalidations, 1)
		for range 2 {
			wantFrom(t, writer, "acme", 100, "viewer", cache.FromLoader)
		}

		link.Heal()
		// Redis is within reach again, and still has "admin" until the retry.
		writer.Warm("acme", 100, "viewer")
		wantEqual(t, backendHealth(writer).PendingInvalidations, 0)
		reader.Want("acme", 100, "viewer")
		wantFrom(t, reader, "quiet", 100, "admin", cache.FromMemory)
	})
}

func TestAFullRedisFailsNoRead(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.node().Want("acme", 100, "admin")
	fixture.Must(t, s.rdb.ConfigSet(t.Context(), "maxmemory", "1").Err())
	n := fixture.Start(t, steadyConfig(s.server.Client()), s.db)
	for uid := range int64(10) {
		s.db.Set("new", uid, "viewer")
		wantFrom(t, n, "new", uid, "viewer", cache.FromLoader)
	}
	wantEqual(t, backendHealth(n).OpenBreakers, 0)
	n.Warm("acme", 100, "admin")
}
