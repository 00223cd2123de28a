package chaos_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/internal/redistest"
)

// client returns the node's client. On a cluster the last node's reads from
// replicas; the others' have default options.
func (n *node) client() redis.UniversalClient {
	last := n.cfg.Index == nodeCount-1
	deadlines := last && n.cfg.Pace.Deadlines
	switch n.cfg.Layout {
	case sentinel:
		return redis.NewFailoverClient(&redis.FailoverOptions{
			MasterName: redistest.MasterName, SentinelAddrs: n.cfg.Addrs, Dialer: n.dial, ContextTimeoutEnabled: deadlines,
		})
	case cluster:
		return redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: n.cfg.Addrs, Dialer: n.dial, ContextTimeoutEnabled: deadlines, ReadOnly: last,
		})
	default:
		return redis.NewClient(&redis.Options{Addr: n.cfg.Addrs[0], Dialer: n.dial, ContextTimeoutEnabled: deadlines})
	}
}

func (n *node) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	server, err := net.ResolveTCPAddr(network, addr)
	if err != nil || n.cfg.Via[addr] == "" {
		return nil, fmt.Errorf("%s is no server of this run", addr)
	}
	c, err := new(net.Dialer).DialContext(ctx, network, n.cfg.Via[addr])
	if err != nil {
		return nil, err
	}
	return &conn{TCPConn: c.(*net.TCPConn), node: n, server: server}, nil
}

// A conn leads through the node's proxy, and notes when the client has reached
// the server that took over after a loss.
type conn struct {
	*net.TCPConn
	node   *node
	server *net.TCPAddr
	asked  atomic.Int64 // the loss after which it last asked for data
}

// RemoteAddr hides the proxy: a failover client closes connections by address.
func (c *conn) RemoteAddr() net.Addr { return c.server }

func (c *conn) Write(b []byte) (int, error) {
	n := c.node
	if loss := n.loss.number.Load(); n.me.healed.Load() < loss && int64(c.server.Port) == n.loss.heir.Load() &&
		(bytes.Contains(b, []byte("\r\neval")) || bytes.Contains(b, []byte("\r\nmget"))) {
		c.asked.Store(loss)
	}
	return c.TCPConn.Write(b)
}

func (c *conn) Read(b []byte) (int, error) {
	size, err := c.TCPConn.Read(b)
	// An error, such as MOVED, may come from a server that is still a replica.
	if loss := c.asked.Swap(0); loss != 0 && size > 0 && b[0] != '-' {
		c.node.reached(loss)
	}
	return size, err
}

// A contact is when a node first had an answer from a loss's heir. A fault
// aimed at the node breaks it off.
type contact struct {
	loss, trouble int64
	since         time.Duration
}

func (n *node) reached(loss int64) {
	trouble := n.me.trouble.Load()
	if c := n.contact.Load(); trouble%2 == 0 && (c == nil || c.loss != loss || c.trouble != trouble) {
		n.contact.CompareAndSwap(c, &contact{loss, trouble, n.clock.now()})
	}
}

// closeWindow ends promise 3's excuse after one lease of contact.
func (n *node) closeWindow(now time.Duration) {
	if c := n.contact.Load(); c != nil && c.trouble == n.me.trouble.Load() && now-c.since > lease+n.cfg.Pace.Slack {
		raise(&n.me.healed, c.loss)
	}
}
