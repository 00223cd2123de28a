// Admin is a small multi-tenant admin backend on tenantcache: a SQLite
// database, three cache nodes, a JSON API and a page that shows them at work.
//
//	go -C examples run ./admin [--redis URL] [--listen ADDR] [--lease DURATION]
//
// Start reading at node.go, which defines the tables and the writes. The demo
// has no login, and its database lasts for one run.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

type options struct {
	redis, listen string
	lease         time.Duration
}

func main() {
	var opt options
	flag.StringVar(&opt.redis, "redis", "", "`URL` of a Redis server, such as redis://localhost:6379 (default: an embedded miniredis)")
	flag.StringVar(&opt.listen, "listen", "127.0.0.1:8080", "`address` to serve on")
	flag.DurationVar(&opt.lease, "lease", 5*time.Second, "the nodes' lease; longer than the library's 2s, to leave time to watch")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
	logging.Disable() // go-redis logs each retry; the cache reports the trouble once

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, opt, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "admin:", err)
		os.Exit(1)
	}
}

// run serves until ctx ends, and then lets running requests finish.
func run(ctx context.Context, opt options, out io.Writer) (err error) {
	redisServer, err := parseRedis(opt.redis)
	if err != nil {
		return fmt.Errorf("--redis: %w", err)
	}
	if opt.lease <= 0 {
		return errors.New("--lease must be positive")
	}
	listener, err := net.Listen("tcp", opt.listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen HOST:PORT", err)
	}
	a, err := start(ctx, redisServer, opt.lease)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	defer func() { err = errors.Join(err, a.close()) }()

	server := &http.Server{Handler: a.handler(), ReadTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	_, _ = io.WriteString(out, greeting(*listener.Addr().(*net.TCPAddr)))
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), opt.lease+10*time.Second)
	defer cancel()
	return server.Shutdown(grace)
}

func parseRedis(address string) (*redis.Options, error) {
	if address == "" {
		return nil, nil
	}
	// An error of url.Parse would quote the password.
	if u, err := url.Parse(address); err != nil || u.Scheme == "" || u.Opaque != "" {
		return nil, errors.New("expected redis://[USER:PASSWORD@]HOST:PORT[/DB], with special characters percent-encoded")
	}
	return redis.ParseURL(address)
}

func greeting(addr net.TCPAddr) (text string) {
	if !addr.IP.IsLoopback() {
		text = "Warning: there is no login, and other machines can reach this address.\n"
	}
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	return text + fmt.Sprintf(`Open http://%[1]s/ in a browser, or try these. Ctrl-C stops the demo.

# User 100's menus, on two nodes. In another tenant, user 100 is someone else.
curl '%[2]s/1/tenants/acme/users/100/menus'
curl '%[2]s/2/tenants/acme/users/100/menus'
curl '%[2]s/2/tenants/globex/users/100/menus'

# Revoke a role on node 1. Node 2 no longer shows System. Grant it again.
curl -X DELETE '%[2]s/1/tenants/acme/users/100/roles/admin'
curl '%[2]s/2/tenants/acme/users/100/menus'
curl -X PUT '%[2]s/1/tenants/acme/users/100/roles/admin'

# Cut node 2 off. A revocation now waits until its lease has run out.
curl -X POST '%[2]s/2/cut'
curl -X DELETE '%[2]s/1/tenants/acme/users/101/roles/finance'
curl -X POST '%[2]s/2/reconnect'

# Configuration, dictionaries, chat and who is online.
curl -X PUT -d '{"text":"CHF"}' '%[2]s/1/tenants/acme/config/currency'
curl '%[2]s/3/tenants/acme/config/currency'
curl '%[2]s/3/tenants/nord/dictionaries/status'
curl -d '{"text":"Hello"}' '%[2]s/1/tenants/acme/users/100/chat'
curl '%[2]s/3/tenants/acme/chat'
curl -X PUT '%[2]s/3/tenants/acme/users/100/online'
`, &addr, "http://"+addr.String()+"/api/nodes")
}
