// Package redistest runs real Redis servers for tests and benchmarks: alone,
// under Sentinel or as a Cluster, and behind a proxy that injects faults.
//
// The binary is $REDIS_SERVER, or else redis-server from PATH. Everything
// listens on loopback and ends at the test's cleanup.
package redistest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// TB is the part of testing.TB that the rig needs. A main program uses Program.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Program is a TB for a main program, which must defer Close.
type Program struct {
	mu       sync.Mutex
	cleanups []func()
}

// Helper does nothing.
func (*Program) Helper() {}

// Fatalf prints the message, cleans up and exits.
func (p *Program) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	p.Close()
	os.Exit(1)
}

// Cleanup registers f for Close.
func (p *Program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

// Close runs the registered functions, last first.
func (p *Program) Close() {
	p.mu.Lock()
	cleanups := p.cleanups
	p.cleanups = nil
	p.mu.Unlock()
	for _, f := range slices.Backward(cleanups) {
		f()
	}
}

// patience only decides how soon a broken test fails, so it is generous. It
// outlasts the 30 s for which a Sentinel stands still after a stall.
const patience = 45 * time.Second

// Eventually polls cond until it holds, and fails the test if it never does.
func Eventually(t TB, cond func() bool) {
	t.Helper()
	await(t, "the condition", cond)
}

func await(t TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("redistest: waited %v for %s", patience, what)
		}
		time.Sleep(pause)
	}
}

func must(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("redistest: %v", err)
	}
}

const host = "127.0.0.1"

// reserve returns a free address that stays free while its server is down.
// The port lies below those given to outgoing connections, and a UDP socket
// of the same number, held until release, tells other test processes that it
// is taken.
func reserve() (addr string, release func(), err error) {
	for range 100 {
		addr = fmt.Sprintf("%s:%d", host, 12000+rand.IntN(20000))
		var mark net.PacketConn
		if mark, err = net.ListenPacket("udp", addr); err != nil {
			continue
		}
		var probe net.Listener
		if probe, err = net.Listen("tcp", addr); err == nil {
			_ = probe.Close()
			return addr, func() { _ = mark.Close() }, nil
		}
		_ = mark.Close()
	}
	return "", nil, fmt.Errorf("no free port: %w", err)
}

// listen opens a reserved address. A child process that was starting when the
// last listener closed keeps that one open until it has loaded its program.
func listen(addr string) (net.Listener, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		l, err := net.Listen("tcp", addr)
		if !errors.Is(err, syscall.EADDRINUSE) || time.Now().After(deadline) {
			return l, err
		}
	}
}

func freeAddr(t TB) string {
	t.Helper()
	addr, release, err := reserve()
	must(t, err)
	t.Cleanup(release)
	return addr
}

func port(addr string) string { return addr[len(host)+1:] }

func tempDir(t TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "redistest")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func configure[O any](opt *O, changes []func(*O)) *O {
	for _, change := range changes {
		change(opt)
	}
	return opt
}
