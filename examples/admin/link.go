package main

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

var errCut = errors.New("this node is cut off from Redis")

// A link is a node's way to Redis, which the demo can cut. A real backend
// needs none: it calls redis.NewClient.
type link struct{ cut atomic.Bool }

func (l *link) client(opt redis.Options) *redis.Client {
	dial := redis.NewDialer(&opt)
	opt.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return linkConn{conn, l}, nil
	}
	return redis.NewClient(&opt)
}

type linkConn struct {
	net.Conn
	link *link
}

func (c linkConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.link.cut.Load() { // after the read, which may have begun before the cut
		return 0, errCut
	}
	return n, err
}

func (c linkConn) Write(p []byte) (int, error) {
	if c.link.cut.Load() {
		return 0, errCut
	}
	return c.Conn.Write(p)
}
