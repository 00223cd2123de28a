package redistest

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	shards = 3
	slots  = 16384
)

// Cluster is a Redis Cluster of three shards, with a node timeout of 1.5 s.
// It goes on serving the other shards while one is down.
type Cluster struct {
	Servers []*Server // the three first primaries, then their replicas

	t   TB
	ids map[*Server]string
}

// StartCluster starts three primaries. The arguments go to every server.
func StartCluster(t TB, args ...string) *Cluster {
	t.Helper()
	return startCluster(t, shards, args)
}

// StartClusterWithReplicas also gives each primary a replica.
func StartClusterWithReplicas(t TB, args ...string) *Cluster {
	t.Helper()
	return startCluster(t, 2*shards, args)
}

func startCluster(t TB, size int, args []string) *Cluster {
	t.Helper()
	ctx := context.Background()
	c := &Cluster{t: t, ids: map[*Server]string{}}
	for i := range size {
		var bus string
		s := start(t, nil, func(s *Server) []string {
			bus = port(freeAddr(t))
			return s.arguments(append([]string{
				"--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-announce-ip", host,
				"--cluster-node-timeout", "1500", "--cluster-require-full-coverage", "no",
				"--cluster-replica-validity-factor", "0", "--cluster-allow-replica-migration", "no",
			}, args...))
		})
		id, err := s.admin.ClusterMyID(ctx).Result()
		must(t, err)
		c.ids[s] = id
		s.do("cluster", "set-config-epoch", i+1)
		if i < shards {
			s.do("cluster", "addslotsrange", i*slots/shards, (i+1)*slots/shards-1)
		}
		for _, other := range c.Servers {
			other.do("cluster", "meet", host, port(s.Addr), bus)
		}
		c.Servers = append(c.Servers, s)
	}
	for i, replica := range c.Servers[shards:] {
		await(t, "a replica to meet its primary", func() bool {
			return replica.admin.ClusterReplicate(ctx, c.ids[c.Servers[i]]).Err() == nil
		})
	}
	for i, replica := range c.Servers[shards:] {
		replica.awaitSync(c.Servers[i])
	}
	c.awaitWhole()
	return c
}

// awaitWhole waits until every running server lists all the running ones.
func (c *Cluster) awaitWhole() {
	c.t.Helper()
	ctx := context.Background()
	for _, s := range c.running() {
		await(c.t, s.Addr+" to see the whole cluster", func() bool {
			unseen := c.running()
			for _, r := range s.slots() {
				for _, node := range r.Nodes {
					unseen = slices.DeleteFunc(unseen, func(u *Server) bool { return u.Addr == node.Addr })
				}
			}
			return len(unseen) == 0 && strings.Contains(s.admin.ClusterInfo(ctx).Val(), "cluster_state:ok")
		})
	}
}

func (s *Server) slots() []redis.ClusterSlot {
	return s.admin.ClusterSlots(context.Background()).Val() //nolint:staticcheck // CLUSTER SHARDS gives no one owner per slot
}

func (c *Cluster) running() []*Server {
	return slices.DeleteFunc(slices.Clone(c.Servers), func(s *Server) bool { return !s.Running() })
}

// Addrs returns the address of every server.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Servers))
	for i, s := range c.Servers {
		addrs[i] = s.Addr
	}
	return addrs
}

// Client returns a new cluster client, which is closed at cleanup.
func (c *Cluster) Client(changes ...func(*redis.ClusterOptions)) *redis.ClusterClient {
	client := redis.NewClusterClient(configure(&redis.ClusterOptions{Addrs: c.Addrs()}, changes))
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Slot returns the slot of key.
func (c *Cluster) Slot(key string) int {
	c.t.Helper()
	slot, err := c.running()[0].admin.ClusterKeySlot(context.Background(), key).Result()
	must(c.t, err)
	return int(slot)
}

// Owner returns the primary of key, once all running servers agree on it.
func (c *Cluster) Owner(key string) *Server {
	c.t.Helper()
	return c.owner(c.Slot(key))
}

func (c *Cluster) owner(slot int) *Server {
	c.t.Helper()
	var views []*Server
	await(c.t, "the servers to agree on a slot's owner", func() bool {
		views = views[:0]
		for _, s := range c.running() {
			var view *Server
			for _, r := range s.slots() {
				if r.Start <= slot && slot <= r.End {
					view = byAddr(c.Servers, r.Nodes[0].Addr)
				}
			}
			views = append(views, view)
		}
		views = slices.Compact(views)
		return len(views) == 1 && views[0] != nil
	})
	return views[0]
}

// Primaries returns the running servers that are primaries now.
func (c *Cluster) Primaries() []*Server {
	return slices.DeleteFunc(c.running(), func(s *Server) bool { return s.Info("role") != "master" })
}

// Replica returns the running replica of key's shard.
func (c *Cluster) Replica(key string) *Server {
	c.t.Helper()
	owner := c.Owner(key)
	for _, s := range c.running() {
		if s.follows(owner) {
			return s
		}
	}
	c.t.Fatalf("redistest: the shard of %q has no running replica", key)
	return nil
}

// KillPrimary kills the primary of key, waits until its replica has taken
// over, and returns the dead server.
func (c *Cluster) KillPrimary(key string) (old *Server) {
	c.t.Helper()
	old, heir := c.Owner(key), c.Replica(key)
	old.Kill()
	await(c.t, "the replica to take over", func() bool { return c.Owner(key) == heir })
	c.awaitWhole()
	return old
}

// Failover swaps the primary and the replica of key's shard, losing no
// write, and returns the old primary.
func (c *Cluster) Failover(key string) (old *Server) {
	c.t.Helper()
	old, heir := c.Owner(key), c.Replica(key)
	var asked time.Time
	await(c.t, "the replica to take over", func() bool {
		// On a busy machine an attempt may run out, which it does after 5 s.
		if time.Since(asked) > 6*time.Second && heir.follows(old) {
			heir.admin.ClusterFailover(context.Background())
			asked = time.Now()
		}
		return c.Owner(key) == heir
	})
	old.awaitSync(heir)
	c.awaitWhole()
	return old
}

// Rejoin restarts a dead server and waits until the cluster is whole again.
func (c *Cluster) Rejoin(old *Server) {
	c.t.Helper()
	if !old.Running() {
		old.Restart()
	}
	c.awaitWhole()
	await(c.t, old.Addr+" to catch up", func() bool { return old.Info("master_link_status") != "down" })
}

// Move is a slot on its way from one primary to another.
type Move struct {
	From, To *Server

	c    *Cluster
	slot int
}

// MoveSlot moves the slot of key, with its keys, to another primary.
func (c *Cluster) MoveSlot(key string) {
	c.t.Helper()
	c.BeginMove(key).Finish()
}

// BeginMove marks the slot of key as moving to another primary. Until Finish,
// clients get ASK for keys that are not on the old one, and TRYAGAIN for
// commands whose keys are split.
func (c *Cluster) BeginMove(key string) *Move {
	c.t.Helper()
	m := &Move{c: c, slot: c.Slot(key), From: c.Owner(key)}
	primaries := c.Primaries()
	m.To = primaries[(slices.Index(primaries, m.From)+1)%len(primaries)]
	m.To.do("cluster", "setslot", m.slot, "importing", c.ids[m.From])
	m.From.do("cluster", "setslot", m.slot, "migrating", c.ids[m.To])
	return m
}

// Keys moves up to n keys and returns how many it found.
func (m *Move) Keys(n int) int {
	m.c.t.Helper()
	keys, err := m.From.admin.ClusterGetKeysInSlot(context.Background(), m.slot, n).Result()
	must(m.c.t, err)
	if len(keys) > 0 {
		args := []any{"migrate", host, port(m.To.Addr), "", 0, patience.Milliseconds(), "replace", "keys"}
		for _, key := range keys {
			args = append(args, key)
		}
		m.From.do(args...)
	}
	return len(keys)
}

// Finish moves the remaining keys and hands the slot over.
func (m *Move) Finish() {
	m.c.t.Helper()
	for m.Keys(100) > 0 {
	}
	m.To.do("cluster", "setslot", m.slot, "node", m.c.ids[m.To])
	for _, s := range m.c.Primaries() {
		s.do("cluster", "setslot", m.slot, "node", m.c.ids[m.To])
	}
	await(m.c.t, "the slot to change hands", func() bool { return m.c.owner(m.slot) == m.To })
}
