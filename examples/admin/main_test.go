package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// TestMain lets a test run this binary as the demo itself.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_DEMO") != "" {
		main()
		return
	}
	logging.Disable()
	m.Run()
}

func TestPrintedCommandsWorkAndInterruptEndsCleanly(t *testing.T) {
	t.Parallel()
	temp := t.TempDir()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "--listen", "127.0.0.1:0", "--lease", "1s")
	cmd.Env = append(os.Environ(), "RUN_AS_DEMO=1", "TMPDIR="+temp)
	var log strings.Builder
	cmd.Stderr = &log
	out, err := cmd.StdoutPipe()
	fixture.Must(t, err)
	fixture.Must(t, cmd.Start())

	want := []string{
		"System", "System", "Experiments",
		`"confirmed":true`, `"Payroll"]},{"title":"Work"`, `"confirmed":true`,
		`"cut":true`, `"confirmed":true`, `"node":2,"cut":false`,
		`"confirmed":true`, "CHF", "Åben", "Hello", "saved", `"users":[100]`,
	}
	for lines := bufio.NewScanner(out); len(want) > 0 && lines.Scan(); {
		if !strings.HasPrefix(lines.Text(), "curl ") {
			continue
		}
		var reply []byte
		redistest.Eventually(t, func() bool { // on a busy machine, Redis may be too slow for a write
			reply, err = exec.CommandContext(t.Context(), "sh", "-c", lines.Text()+" --noproxy '*'").Output()
			return !strings.Contains(string(reply), "nothing was changed") && !strings.Contains(string(reply), `"confirmed":false`)
		})
		if err != nil || !strings.Contains(string(reply), want[0]) {
			t.Errorf("%s gave %s, %v; want %s in it", lines.Text(), reply, err, want[0])
		}
		want = want[1:]
	}

	fixture.Must(t, cmd.Process.Signal(os.Interrupt))
	if err := cmd.Wait(); err != nil || len(want) > 0 {
		t.Errorf("ended with %v and %d commands missing:\n%s", err, len(want), &log)
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left %v behind, %v", left, err)
	}
}

func TestBadOptions(t *testing.T) {
	t.Parallel()
	const anyPort = "127.0.0.1:0"
	server := redistest.Start(t)
	fixture.Must(t, server.Client().ConfigSet(t.Context(), "requirepass", "other").Err())
	for says, opt := range map[string]options{
		"redis://":  {server.Addr, anyPort, time.Second},
		"--redis":   {"redis://:secret%@" + server.Addr, anyPort, time.Second},
		"WRONGPASS": {"redis://:secret@" + server.Addr, anyPort, time.Second},
		"--listen":  {"", server.Addr, time.Second},
		"--lease":   {"", anyPort, 0},
	} {
		if err := run(t.Context(), opt, io.Discard); err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v: got %v, want %q in it and no password", opt, err, says)
		}
	}
}
