package redistest

import (
	"context"
	"crypto/tls"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/redis/go-redis/v9"
)

// Server is one Redis process. It saves a snapshot only when told to.
type Server struct {
	Addr string      // host:port, the same after a Restart
	TLS  *tls.Config // what a client needs; nil unless made by StartTLS

	t     TB
	dir   string
	args  []string
	admin *redis.Client

	mu     sync.Mutex
	proc   *process
	paused bool
}

// Start runs a server with extra arguments, such as "--maxmemory", "4mb".
func Start(t TB, args ...string) *Server {
	t.Helper()
	return start(t, nil, func(s *Server) []string { return s.arguments(args) })
}

func (s *Server) arguments(extra []string) []string {
	return slices.Concat([]string{
		"--bind", host, "--port", port(s.Addr), "--save", "",
		"--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1",
	}, extra)
}

// start calls args for each address that it tries.
func start(t TB, clientTLS *tls.Config, args func(*Server) []string) *Server {
	t.Helper()
	s := &Server{t: t, TLS: clientTLS, dir: tempDir(t)}
	var err error
	for range 5 {
		s.Addr = freeAddr(t)
		s.args = args(s)
		s.proc, err = launch(s.dir, s.args)
		if err == nil || !strings.Contains(err.Error(), "already in use") {
			break
		}
	}
	must(t, err)
	t.Cleanup(s.Kill)
	s.admin = s.Client()
	return s
}

// Client returns a new client with default options, but for the changes
// given. It is closed at cleanup.
func (s *Server) Client(changes ...func(*redis.Options)) *redis.Client {
	c := redis.NewClient(configure(&redis.Options{Addr: s.Addr, TLSConfig: s.TLS}, changes))
	s.t.Cleanup(func() { _ = c.Close() })
	return c
}

// Kill ends the process with SIGKILL and waits until it is gone.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.proc.kill()
}

// Restart kills the server if it runs, and starts it on the same port from
// the last snapshot saved, or empty if there is none.
func (s *Server) Restart() {
	s.t.Helper()
	s.restart()
}

func (s *Server) restart(extra ...string) {
	s.t.Helper()
	s.Kill()
	proc, err := launch(s.dir, slices.Concat(s.args, extra))
	must(s.t, err)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.proc, s.paused = proc, false
}

// Pause stops the process with SIGSTOP. Its sockets stay open.
func (s *Server) Pause() { s.signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (s *Server) Resume() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(sig syscall.Signal) {
	s.mu.Lock()
	err := s.proc.cmd.Process.Signal(sig)
	s.paused = sig == syscall.SIGSTOP
	s.mu.Unlock()
	must(s.t, err)
}

// Running reports whether the server is neither dead nor paused.
func (s *Server) Running() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.paused && !closed(s.proc.exited)
}

// Replica starts a replica of s and waits until it is in step.
func (s *Server) Replica(args ...string) *Server {
	s.t.Helper()
	r := Start(s.t, args...)
	r.Follow(s)
	return r
}

// Follow makes s a replica of primary, until its next Restart, and waits
// until it is in step.
func (s *Server) Follow(primary *Server) {
	s.t.Helper()
	s.do("replicaof", host, port(primary.Addr))
	s.awaitSync(primary)
}

func (s *Server) awaitSync(primary *Server) {
	s.t.Helper()
	await(s.t, s.Addr+" to replicate "+primary.Addr, func() bool {
		return s.follows(primary) && s.Info("master_link_status") == "up" && s.Info("master_repl_offset") != "0"
	})
}

func (s *Server) follows(primary *Server) bool { return s.Info("master_port") == port(primary.Addr) }

// Info returns one field of INFO, or "" if the server does not give it.
func (s *Server) Info(field string) string {
	_, rest, _ := strings.Cut(s.admin.Info(context.Background()).Val(), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

func (s *Server) do(args ...any) {
	s.t.Helper()
	if err := s.admin.Do(context.Background(), args...).Err(); err != nil {
		s.t.Fatalf("redistest: %v on %s: %v", args, s.Addr, err)
	}
}

func byAddr(servers []*Server, addr string) *Server {
	for _, s := range servers {
		if s.Addr == addr {
			return s
		}
	}
	return nil
}
