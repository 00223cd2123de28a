package redistest_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/internal/redistest"
)

func ok(t *testing.T, cmd redis.Cmder) {
	t.Helper()
	if cmd.Err() != nil {
		t.Fatal(cmd)
	}
}

func holds(t *testing.T, rdb redis.Cmdable, key, want string) {
	t.Helper()
	redistest.Eventually(t, func() bool { return rdb.Get(t.Context(), key).Val() == want })
}

func impatient(o *redis.Options) {
	o.ReadTimeout, o.MaxRetries, o.DialerRetries = 100*time.Millisecond, -1, 1
}

func TestRestartGoesBackToTheSnapshot(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	rdb := s.Client()
	ok(t, rdb.Set(t.Context(), "k", "saved", 0))
	ok(t, rdb.Save(t.Context()))
	ok(t, rdb.Set(t.Context(), "k", "lost", 0))
	s.Restart()
	holds(t, rdb, "k", "saved")
}

func TestPause(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	s.Pause()
	if s.Client(impatient).Ping(t.Context()).Err() == nil || s.Running() {
		t.Fatal("a paused server runs")
	}
	s.Resume()
	ok(t, s.Client().Ping(t.Context()))
}

func TestTLS(t *testing.T) {
	t.Parallel()
	s := redistest.StartTLS(t)
	ok(t, s.Client().Ping(t.Context()))
	if s.Client(impatient, func(o *redis.Options) { o.TLSConfig = nil }).Ping(t.Context()).Err() == nil {
		t.Fatal("the server answered in plain text")
	}
}

// child runs a test again in a process of its own, which starts a server.
func child(t *testing.T, env ...string) *exec.Cmd {
	if os.Getenv("REDISTEST_CHILD") != "" {
		fmt.Println(redistest.Start(t).Addr)
		_, _ = io.Copy(io.Discard, os.Stdin)
		t.FailNow()
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(append(os.Environ(), "REDISTEST_CHILD=1", "TMPDIR="+t.TempDir()), env...)
	return cmd
}

func TestMissingServerFailsWithAdvice(t *testing.T) {
	t.Parallel()
	out, err := child(t, "REDIS_SERVER=no-such-server").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "apt-get install redis-server") {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestServerDiesWithTheTestProcess(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a parent-death signal")
	}
	t.Parallel()
	cmd := child(t)
	_, _ = cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	addr, _ := bufio.NewReader(out).ReadString('\n')
	listens := func() bool {
		conn, err := net.Dial("tcp", strings.TrimSpace(addr))
		return err == nil && conn.Close() == nil
	}
	if !listens() {
		t.Errorf("no server at %q", addr)
	}
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	redistest.Eventually(t, func() bool { return !listens() })
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	s, network := redistest.StartSentinel(t), redistest.NewNetwork(t)
	rdb := s.Client(func(o *redis.FailoverOptions) { o.Dialer = network.Dial })
	for i, failover := range []func() *redistest.Server{s.KillPrimary, s.Failover} {
		old := failover()
		if s.Primary() == old {
			t.Fatal("the primary is the same")
		}
		s.Rejoin(old)
		redistest.Eventually(t, func() bool { return rdb.Set(t.Context(), "k", i, 0).Err() == nil })
		holds(t, old.Client(), "k", fmt.Sprint(i))
	}
	if network.To(s.Primary().Addr).Counts().Open == 0 {
		t.Error("the client went round the proxy")
	}
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	c := redistest.StartClusterWithReplicas(t)
	for i, failover := range []func(string) *redistest.Server{c.KillPrimary, c.Failover} {
		old := failover("k")
		c.Rejoin(old)
		if c.Replica("k") != old {
			t.Fatal("the old primary is not the replica")
		}
		ok(t, c.Owner("k").Client().Set(t.Context(), "k", i, 0))
		holds(t, c.Client(), "k", fmt.Sprint(i))
	}
}

func TestSlotMove(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t)
	rdb := c.Client()
	ok(t, rdb.MSet(t.Context(), "{k}1", "a", "{k}2", "b"))
	move := c.BeginMove("k")
	move.Keys(1)
	if from, to := move.From.Client().DBSize(t.Context()).Val(), move.To.Client().DBSize(t.Context()).Val(); from != 1 || to != 1 {
		t.Fatalf("half way, the keys are split %d to %d", from, to)
	}
	move.Finish()
	holds(t, move.To.Client(), "{k}1", "a")
	holds(t, rdb, "{k}2", "b")
}
