package redistest

import (
	"context"
	"net"
	"sync"

	"github.com/redis/go-redis/v9"
)

// Proxy stands between clients and servers. Its embedded Faults act on every
// connection; Subscribers and To narrow them.
type Proxy struct {
	Faults
	Addr string // leads to the server given to NewProxy

	t  TB
	wg sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond // a rule changed or a link closed
	doors   map[string]*door
	links   map[*link]struct{}
	rules   map[selector]rule
	traps   []*trap
	counts  map[selector]*Counts
	closed  bool
}

// door is the listener for one server.
type door struct {
	addr     string
	release  func()
	listener net.Listener // nil while cut
}

// NewProxy returns a proxy whose Addr leads to the server at addr.
func NewProxy(t TB, addr string) *Proxy {
	t.Helper()
	p := NewNetwork(t)
	var err error
	p.Addr, err = p.entrance(addr)
	must(t, err)
	return p
}

// NewNetwork returns a proxy with no Addr, for a Sentinel or Cluster client,
// which learns addresses from the servers. Set the client's Dialer to Dial.
func NewNetwork(t TB) *Proxy {
	p := &Proxy{
		t:      t,
		doors:  map[string]*door{},
		links:  map[*link]struct{}{},
		rules:  map[selector]rule{},
		counts: map[selector]*Counts{},
	}
	p.Faults = Faults{p: p}
	p.changed = sync.NewCond(&p.mu)
	t.Cleanup(p.close)
	return p
}

// Client returns a new client of Addr, which is closed at cleanup.
func (p *Proxy) Client(changes ...func(*redis.Options)) *redis.Client {
	c := redis.NewClient(configure(&redis.Options{Addr: p.Addr}, changes))
	p.t.Cleanup(func() { _ = c.Close() })
	return c
}

// Dial connects to the server at addr through the proxy.
func (p *Proxy) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	entrance, err := p.entrance(addr)
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, entrance)
	if err != nil {
		return nil, err
	}
	server, err := net.ResolveTCPAddr("tcp", addr)
	return disguised{conn.(*net.TCPConn), server}, err
}

// disguised gives the server's address as its peer, because a failover client
// picks the connections to close by it.
type disguised struct {
	*net.TCPConn
	server net.Addr
}

func (d disguised) RemoteAddr() net.Addr { return d.server }

// Via returns an address that leads to the server at addr through the proxy,
// for a client in another process.
func (p *Proxy) Via(addr string) string {
	p.t.Helper()
	entrance, err := p.entrance(addr)
	must(p.t, err)
	return entrance
}

func (p *Proxy) entrance(server string) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return "", net.ErrClosed
	}
	if d := p.doors[server]; d != nil {
		return d.addr, nil
	}
	addr, release, err := reserve()
	if err != nil {
		return "", err
	}
	p.doors[server] = &door{addr: addr, release: release}
	return addr, p.enforce()
}

// enforce brings listeners and links in line with the rules, under p.mu.
func (p *Proxy) enforce() error {
	defer p.changed.Broadcast()
	for l := range p.links {
		if p.closed || p.rule(l.selector).cut {
			l.closeLocked()
		}
	}
	for server, d := range p.doors {
		cut := p.closed || p.rule(selector{server: server}).cut
		switch {
		case cut && d.listener != nil:
			_ = d.listener.Close()
			d.listener = nil
		case !cut && d.listener == nil:
			listener, err := listen(d.addr)
			if err != nil {
				return err
			}
			d.listener = listener
			p.wg.Go(func() { p.accept(listener, server) })
		}
	}
	return nil
}

func (p *Proxy) accept(listener net.Listener, server string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		p.wg.Go(func() { p.connect(client, server) })
	}
}

func (p *Proxy) close() {
	p.mu.Lock()
	p.closed = true
	_ = p.enforce() // only listening can fail
	for _, d := range p.doors {
		d.release()
	}
	p.mu.Unlock()
	p.wg.Wait()
}
