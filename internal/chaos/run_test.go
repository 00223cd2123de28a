package chaos_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/internal/redistest"
)

// A run is one setup under one schedule.
type run struct {
	*board
	setup
	plan
	t       *testing.T
	servers *servers
	members [nodeCount]*member
	begun   time.Time

	// Faults of nodes hold calm for reading. A check of how soon the cache heals
	// holds it for writing, since a node that is cut off cannot.
	calm sync.RWMutex
	over context.Context // no fault begins once it has ended
	end  context.CancelFunc

	mu     sync.Mutex
	faults map[string]int // how many of each kind have been completed
	diary  []string
	output strings.Builder
}

// A member is the schedule's hold on one node, through its restarts.
type member struct {
	*run
	*status
	proxy  *redistest.Proxy
	config nodeConfig

	process  *os.Process
	input    io.Closer
	exited   chan struct{}
	mayLeave atomic.Bool
}

func newRun(t *testing.T, s setup, p plan) *run {
	path := filepath.Join(t.TempDir(), "board")
	b, unmap, err := openBoard(path)
	must(t, err)
	t.Cleanup(func() { must(t, unmap()) })
	r := &run{board: b, setup: s, plan: p, t: t, servers: startServers(t, s.layout), faults: map[string]int{}}
	r.over, r.end = context.WithCancel(t.Context())
	for i := range r.members {
		m := &member{run: r, status: &b.nodes[i], proxy: redistest.NewNetwork(t), config: nodeConfig{
			Index: i, Board: path, Layout: s.layout, Addrs: r.servers.entrances, Via: map[string]string{},
			Replicas: s.replicas, Pace: p.pace,
		}}
		for _, addr := range slices.Concat(r.servers.entrances, r.servers.addrs()) {
			m.config.Via[addr] = m.proxy.Via(addr)
		}
		r.members[i] = m
		m.start()
		t.Cleanup(m.kill)
	}
	r.begun = time.Now()
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start returns once the node is at work.
func (m *member) start() {
	if m.process != nil {
		m.kill() // a run that has failed does not wait for it to leave
	}
	config, err := json.Marshal(m.config)
	must(m.t, err)
	binary, err := os.Executable()
	must(m.t, err)
	cmd := exec.Command(binary)
	cmd.Env = append(os.Environ(), nodeVariable+"="+string(config), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = m, m
	m.input, err = cmd.StdinPipe()
	must(m.t, err)
	m.started.Store(false)
	m.mayLeave.Store(false)
	must(m.t, cmd.Start())
	exited := make(chan struct{})
	m.process, m.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		if err := cmd.Wait(); !m.mayLeave.Load() {
			_, _ = fmt.Fprintf(m, "exited by itself: %v\n", err)
		}
	}()
	m.await(m.started.Load)
}

// Write takes what the node prints, which ends the run.
func (m *member) Write(b []byte) (int, error) {
	m.note("node %d reports a violation", m.config.Index)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.output.Len() < 8<<10 {
		fmt.Fprintf(&m.output, "node %d: %s", m.config.Index, b)
	}
	m.t.Fail()
	m.end()
	return len(b), nil
}

func (m *member) kill() {
	m.mayLeave.Store(true)
	_ = m.process.Kill() // it may have gone already
	<-m.exited
}

// await waits for cond, unless the run has failed.
func (r *run) await(cond func() bool) {
	r.t.Helper()
	redistest.Eventually(r.t, func() bool { return r.t.Failed() || cond() })
}

func (r *run) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.t.Failed() {
		r.diary = append(r.diary, fmt.Sprintf("%8.3fs ", time.Since(r.begun).Seconds())+fmt.Sprintf(format, args...))
	}
}

// A lane is a sequence of faults, with its own stream of the seed: one for the
// servers, and one for each node. Lanes run side by side.
type lane struct {
	*run
	*rand.Rand
	name string
}

// sleep waits for a random time from least to most.
func (l lane) sleep(least, most time.Duration) {
	time.Sleep(least + time.Duration(l.Int64N(int64(most-least)+1)))
}

func oneOf[T any](l lane, choices ...T) T { return choices[l.IntN(len(choices))] }

// deal goes through kinds again and again, shuffled each time, so that even a
// short run meets them all.
func (l lane) deal(kinds []string, rest time.Duration, inflict func(kind string)) {
	defer l.end() // also if the rig gives up
	for len(kinds) > 0 {
		for _, i := range l.Perm(len(kinds)) {
			if l.sleep(0, rest); l.over.Err() != nil {
				return
			}
			l.note("%s: %s", l.name, kinds[i])
			inflict(kinds[i])
			l.note("%s: %s is over", l.name, kinds[i])
			l.mu.Lock()
			l.faults[kinds[i]]++
			l.mu.Unlock()
		}
	}
	<-l.over.Done()
}

// play runs the schedule until the plan is met or a promise is broken.
func (r *run) play() {
	defer r.finish()
	ofServers, ofNodes := r.allowed(r.serverFaults), r.allowed(slices.Sorted(maps.Keys(nodeFaults)))
	newLane := func(name string, stream int) lane {
		return lane{r, rand.New(rand.NewPCG(r.seed, uint64(stream+10*int(r.layout)+100*r.replicas))), name}
	}
	var lanes sync.WaitGroup
	l := newLane("servers", nodeCount)
	lanes.Go(func() { l.deal(ofServers, r.rest, func(kind string) { serverFaults[kind](l) }) })
	for i, m := range r.members {
		l := newLane(fmt.Sprint("node ", i), i)
		kinds, rest := ofNodes, 2*r.rest
		if r.brief && r.only == nil {
			share := (len(kinds) + nodeCount - 1) / nodeCount
			kinds, rest = slices.Collect(slices.Chunk(kinds, share))[(r.seed+uint64(i))%nodeCount], 6*r.rest
		}
		lanes.Go(func() { l.deal(kinds, rest, func(kind string) { m.suffer(l, nodeFaults[kind]) }) })
	}
	for r.over.Err() == nil && !r.met(slices.Concat(ofServers, ofNodes)) {
		time.Sleep(5 * tick)
	}
	r.end()
	lanes.Wait()
	r.recover() // with no restart, every node must get its lease and subscription back
}

// finish ends the nodes, and says what led to a failure.
func (r *run) finish() {
	for _, m := range r.members {
		m.kill()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.t.Failed() {
		r.t.Errorf("seed %d\n%s\nThe last steps of the schedule:\n%s",
			r.seed, r.output.String(), strings.Join(r.diary[max(0, len(r.diary)-30):], "\n"))
	}
}

// recover waits until each node has found itself healthy.
func (r *run) recover() {
	for _, m := range r.members {
		before := m.healthy.Load()
		r.note("waiting for node %d to be healthy", m.config.Index)
		r.await(func() bool { return m.healthy.Load() > before })
	}
}

func (r *run) allowed(kinds []string) []string {
	return slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool { return r.only != nil && !slices.Contains(r.only, kind) })
}

func (r *run) met(kinds []string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	total := 0
	for _, kind := range kinds {
		total += r.faults[kind]
	}
	everyKind := !slices.ContainsFunc(kinds, func(kind string) bool { return r.faults[kind] == 0 })
	took := time.Since(r.begun)
	return took > r.atMost ||
		took > r.atLeast && (everyKind || !r.everyKind) && total >= r.minFaults && r.counts[reads].Load() >= r.minReads
}
