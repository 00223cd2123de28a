package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// A watcher is a running watch.
type watcher struct {
	t     *testing.T
	cmd   *exec.Cmd
	lines *bufio.Scanner
}

func (s shell) watch(args ...string) *watcher {
	s.t.Helper()
	cmd := s.command(append([]string{"watch"}, args...)...)
	out, err := cmd.StdoutPipe()
	fixture.Must(s.t, err)
	cmd.Stderr = cmd.Stdout
	fixture.Must(s.t, cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it
	w := &watcher{t: s.t, cmd: cmd, lines: bufio.NewScanner(out)}
	w.await("watching")
	return w
}

// await reads until each of wants has been in a line, and returns what it read.
func (w *watcher) await(wants ...string) (read string) {
	w.t.Helper()
	for _, want := range wants {
		for !strings.Contains(read, want) {
			if !w.lines.Scan() {
				w.t.Fatalf("watch ended without %q:\n%s", want, read)
			}
			read += w.lines.Text() + "\n"
		}
	}
	return read
}

func TestWatchPrintsInvalidationsUntilInterrupted(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	all, one := d.watch(), d.watch("acme", "--json")
	fixture.Must(t, d.node.InvalidateTenant(t.Context(), "glo\x1bbex"))
	fixture.Must(t, d.node.Invalidate(t.Context(), "acme", cache.PermissionVersion, cache.Tags("a b"), d.node.Roles.Keys(1, 2)))

	all.await(`tenant "glo\x1bbex": everything`, "tenant acme: version PermissionVersion", `tenant acme: tag "a b"`, "tenant acme: table UserRoles, key 1, 2")
	got := one.await(`"event":"invalidated","tenant":"acme","version":"PermissionVersion"}`, `"tags":["a b"]`, `"table":"UserRoles","keys":["1","2"]`)
	if strings.Contains(got, "bex") || strings.Contains(got, "gap") {
		t.Errorf("got\n%s", got)
	}
	fixture.Must(t, all.cmd.Process.Signal(os.Interrupt))
	fixture.Must(t, all.cmd.Wait())
}

func TestWatchCatchesUpOrReportsAGap(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	link := redistest.NewProxy(t, d.server.Addr)
	w := d.watch("--redis", link.Addr)

	link.Cut()
	w.await("disconnected")
	fixture.Must(t, d.node.InvalidateTenant(t.Context(), "meanwhile"))
	link.Heal()
	if got := w.await("reconnected", "tenant meanwhile"); strings.Contains(got, "gap") {
		t.Errorf("the log had it all, yet:\n%s", got)
	}

	link.Cut()
	w.await("disconnected")
	fixture.Must(t, d.node.InvalidateTenant(t.Context(), "lost"))
	d.server.Restart()
	link.Heal()
	w.await("reconnected", "gap")
	redistest.Eventually(t, func() bool { return d.node.InvalidateTenant(t.Context(), "afterwards") == nil })
	w.await("tenant afterwards")
}

type listedNode struct {
	ID, Process string
	Lease       float64 `json:"lease_ms"`
	Lag         float64 `json:"lag_ms"`
	Behind      int
	Late        bool
}

func (d *deployment) nodes() []listedNode {
	d.t.Helper()
	return decoded[struct{ Nodes []listedNode }](d.ok("nodes", "--json")).Nodes
}

func TestTheCommandHoldsNoLease(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	fixture.Must(t, d.node.Close())
	w := d.watch("--lease", "1h")
	d.ok("nodes").says(`no node holds a lease under prefix "app:"`)
	if nodes := d.nodes(); nodes == nil || len(nodes) > 0 {
		t.Errorf("got %+v, want an empty list", nodes)
	}

	// Nor has it made invalidations on this young Redis wait for its --lease.
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	fixture.Must(t, d.start(d.server.Client(), fixture.Lease).InvalidateTenant(ctx, "acme"))
	w.await("tenant acme")
}

func TestNodesShowsANodeThatIsCutOff(t *testing.T) {
	t.Parallel()
	const lease = 8 * time.Second
	server := redistest.Start(t)
	link := redistest.NewProxy(t, server.Addr)
	d := &deployment{shell: at(t, server.Addr), db: new(fixture.DB)}
	d.node = d.start(link.Client(), lease)
	d.warm("acme", 100, "admin")
	if got := d.nodes(); len(got) != 1 || got[0].ID != d.node.Health().Backends[0].Node || got[0].Lease != 8000 || got[0].Behind != 0 {
		t.Fatalf("got %+v", got)
	}

	link.Cut()
	writer := d.start(server.Client(), lease)
	done := make(chan error)
	go func() { done <- writer.InvalidateTenant(t.Context(), "acme") }()
	redistest.Eventually(t, func() bool {
		time.Sleep(lease / 16) // each look is a process
		got := d.nodes()
		if len(got) != 1 {
			t.Fatalf("its lease ran out before it showed as late and behind: %+v", got)
		}
		return got[0].Late && got[0].Behind == 1 && got[0].Lag > 1000
	})
	fixture.Must(t, <-done)
}
