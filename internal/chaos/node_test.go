package chaos_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/tenantcache/tenantcache/cache"
)

const (
	lease = 500 * time.Millisecond
	// How often a node reports its health and its counts.
	reportEvery = 5 * tick

	// With this set, the test binary is a node. It holds a nodeConfig.
	nodeVariable = "CHAOS_NODE"
)

func TestMain(m *testing.M) {
	logging.Disable()
	if text := os.Getenv(nodeVariable); text != "" {
		if err := runNode(text); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	m.Run()
}

type nodeConfig struct {
	Index    int
	Board    string
	Layout   layout
	Addrs    []string          // what the client is given
	Via      map[string]string // the proxy's address for each server
	Replicas int
	Pace     pace
}

// pace is how hard the nodes work, and how strictly they are timed.
type pace struct {
	Readers, Writers int
	// Each sleeps up to its Rest between writes, polls or bursts of reads.
	ReadRest, PollRest, WriteRest time.Duration
	Burst, Sweeps                 int
	RedisTimeout                  time.Duration
	// Deadlines gives the last node a client that heeds them. On a starved
	// machine such a client may never finish connecting.
	Deadlines bool
	// Slack is added to every limit of time. No check of order has any.
	Slack time.Duration
}

// A node is one process. Whatever it prints is a violation.
type node struct {
	checker
	cfg     nodeConfig
	cache   *cache.Cache
	tables  [sourceCount][]table
	clock   clock
	contact atomic.Pointer[contact]
	closing atomic.Bool
}

// runNode works until its standard input is closed.
func runNode(config string) (err error) {
	n := &node{}
	if err := json.Unmarshal([]byte(config), &n.cfg); err != nil {
		return err
	}
	if n.board, _, err = openBoard(n.cfg.Board); err != nil {
		return err
	}
	n.me, n.violate = &n.nodes[n.cfg.Index], func(s string) { fmt.Println(s) }
	// A process that began after a loss knows nothing of the old server.
	raise(&n.me.healed, n.loss.number.Load())

	cfg := cache.Config{
		Redis: n.client(), Lease: lease, RedisTimeout: n.cfg.Pace.RedisTimeout, WaitForReplicas: n.cfg.Replicas,
		LocalBytes: 16 << 20, Trace: n.timeInvalidation, Logger: slog.New(slog.DiscardHandler),
	}
	if n.cfg.Index == 0 {
		cfg.LocalBytes, cfg.MaxLoads = 1<<20, 4
	}
	if n.cache, err = cache.New(context.Background(), cfg); err != nil {
		return err
	}
	if err := n.define(); err != nil {
		return err
	}

	go n.watch()
	p := n.cfg.Pace
	for range p.Readers {
		go n.repeat(n.read, p.Burst, p.ReadRest)
	}
	go n.repeat(n.poller(), 1, p.PollRest)
	for range p.Writers {
		go n.repeat(n.write, 1, p.WriteRest)
	}
	n.me.started.Store(true)

	_, _ = io.Copy(io.Discard, os.Stdin)
	n.closing.Store(true)
	_ = n.cache.Close() // under load; it may report invalidations that failed
	return nil
}

func (n *node) repeat(work func(), burst int, rest time.Duration) {
	for {
		for range burst {
			work()
		}
		time.Sleep(rand.N(rest))
	}
}

// watch keeps the clock running, and the board up to date.
func (n *node) watch() {
	var reported [countKinds]int64
	for i := 0; ; i++ {
		time.Sleep(tick)
		n.closeWindow(n.clock.now())
		if doomed := n.me.doomed.Swap(0); doomed != 0 {
			go n.dieWriting(refAt(int(doomed) - 1))
		}
		if i%int(reportEvery/tick) != 0 {
			continue
		}
		if n.cache.Health().OK {
			n.me.healthy.Add(1)
		}
		var sum [countKinds]int64
		for _, c := range n.cache.Stats().Tables {
			sum[memoryHits] += c.MemoryHits
			sum[filterHits] += c.Filtered
			sum[redisHits] += c.RedisHits
			sum[misses] += c.Misses
			sum[staleHits] += c.StaleHits
			sum[refreshes] += c.Refreshes
			sum[evictions] += c.Evictions
		}
		for kind := range sum {
			n.counts[kind].Add(sum[kind] - reported[kind])
		}
		reported = sum
	}
}

// timeInvalidation holds every invalidation, failed or not, to promise 2.
func (n *node) timeInvalidation(ctx context.Context, op cache.Operation) (context.Context, func(error)) {
	if op.Name != "invalidate" {
		return ctx, func(error) {}
	}
	begun := n.clock.now()
	return ctx, func(err error) {
		took := n.clock.now() - begun
		raise(&n.longest, int64(took))
		if p := n.cfg.Pace; took > lease+3*p.RedisTimeout+p.Slack {
			n.violate(fmt.Sprintf("slow invalidation: it took %v and returned %v", took, err))
		}
	}
}
