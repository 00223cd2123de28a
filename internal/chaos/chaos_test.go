package chaos_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"
)

// A setup is a kind of Redis, and what can befall it.
type setup struct {
	name         string
	layout       layout
	replicas     int  // Config.WaitForReplicas
	short        bool // it is part of the short run
	serverFaults []string
}

var setups = []setup{
	{"single", single, 0, true, []string{"flush", "evict", "full", "kill-writer", "restart"}},
	{"sentinel", sentinel, 0, false, []string{"flush", "evict", "full", "kill-writer", "failover"}},
	{"sentinel-wait", sentinel, 1, true, []string{"flush", "evict", "full", "failover", "switchover"}},
	{"cluster", cluster, 0, true, []string{"flush", "evict", "full", "kill-writer", "failover", "switchover", "move-slot"}},
	{"cluster-wait", cluster, 1, false, []string{"flush", "evict", "full", "failover", "switchover", "move-slot"}},
}

// A plan says how long each setup runs, and how hard.
type plan struct {
	seed uint64
	only []string // the kinds of fault to use; nil means all
	pace pace
	rest time.Duration // the longest pause between two faults of the servers

	// brief runs only some setups, and shares the kinds of fault among the nodes.
	brief bool

	atLeast, atMost time.Duration
	everyKind       bool
	minReads        int64
	minFaults       int
}

// The long run's totals, over all setups.
const (
	longReads  = 10_000_000
	longFaults = 500
)

// planFromEnvironment reads the variables that docs/fault-suite.md lists.
func planFromEnvironment(t *testing.T) plan {
	const ms = time.Millisecond
	gentle := pace{
		Readers: 2, Burst: 4, Sweeps: 1, ReadRest: 400 * ms, PollRest: 200 * ms, Writers: 2, WriteRest: 600 * ms,
		RedisTimeout: 400 * ms, Slack: 4 * lease,
	}
	hard := pace{
		Readers: 8, Burst: 4, Sweeps: 16, ReadRest: 60 * ms, PollRest: 3 * ms, Writers: 4, WriteRest: 150 * ms,
		RedisTimeout: 150 * ms, Deadlines: true,
		Slack: 3 * maxGap, // a wait ends through a timer and two more goroutines, each of which may be late
	}
	var p plan
	switch mode := os.Getenv("CHAOS"); mode {
	case "", "short":
		p = plan{
			pace: gentle, rest: lease, atLeast: 15 * time.Second, atMost: 5 * time.Minute, everyKind: true, minReads: 1000,
			brief: true,
		}
	case "long":
		p = plan{
			pace: hard, rest: 2 * lease, atMost: 10 * time.Minute, everyKind: true,
			minReads: longReads / int64(len(setups)), minFaults: longFaults / len(setups),
		}
	default:
		d, err := time.ParseDuration(mode)
		if err != nil {
			t.Fatalf("CHAOS is %q; it must be short, long or a duration such as 30s", mode)
		}
		p = plan{pace: hard, rest: 2 * lease, atLeast: d, atMost: d}
	}

	p.seed = rand.Uint64()
	if text := os.Getenv("CHAOS_SEED"); text != "" {
		var err error
		if p.seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatalf("CHAOS_SEED: %v", err)
		}
	}
	for kind := range strings.FieldsFuncSeq(os.Getenv("CHAOS_FAULTS"), func(r rune) bool { return r == ',' || r == ' ' }) {
		if nodeFaults[kind] == nil && serverFaults[kind] == nil {
			t.Fatalf("CHAOS_FAULTS names %q; the kinds are %v and %v",
				kind, slices.Sorted(maps.Keys(nodeFaults)), slices.Sorted(maps.Keys(serverFaults)))
		}
		p.only = append(p.only, kind)
	}
	return p
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	t.Parallel()
	p := planFromEnvironment(t)
	t.Logf("CHAOS_SEED=%d", p.seed)

	results := make([]*result, len(setups))
	var wg sync.WaitGroup
	for i, s := range setups {
		play := func() {
			t.Run(s.name, func(t *testing.T) {
				r := newRun(t, s, p)
				r.play()
				if results[i] = r.result(); !t.Failed() {
					results[i].checkCoverage(t, p)
				}
			})
		}
		if !p.brief {
			play() // one at a time: on a starved machine no node would keep a lease
		} else if s.short {
			wg.Go(play) // all at once, whatever -parallel says: they mostly wait
		}
	}
	wg.Wait()
	if results = slices.DeleteFunc(results, func(r *result) bool { return r == nil }); len(results) > 0 {
		t.Log("\n" + summary(results))
	}
}

type result struct {
	name          string
	counts        [countKinds]int64
	faults        map[string]int
	longest, took time.Duration
}

func (r *run) result() *result {
	res := &result{name: r.name, faults: r.faults, longest: time.Duration(r.longest.Load()), took: time.Since(r.begun)}
	for kind := range res.counts {
		res.counts[kind] = r.counts[kind].Load()
	}
	return res
}

func (r *result) faultCount() (n int) {
	for _, count := range r.faults {
		n += count
	}
	return n
}

// checkCoverage fails a run that kept the promises by doing too little.
func (r *result) checkCoverage(t *testing.T, p plan) {
	if r.counts[reads] < p.minReads || r.faultCount() < p.minFaults {
		t.Errorf("%d reads across %d faults, want %d across %d", r.counts[reads], r.faultCount(), p.minReads, p.minFaults)
	}
	needed := []count{memoryHits, redisHits, misses, absentReads, confirmedInvalidations}
	if p.minFaults > 0 {
		needed = append(needed, failedLoads, failedInvalidations, filterHits, staleHits, refreshes, evictions)
	}
	for _, kind := range needed {
		if r.counts[kind] == 0 {
			t.Errorf("the run has none of %q", countNames[kind])
		}
	}
}

func summary(results []*result) string {
	total := &result{name: "all", faults: map[string]int{}}
	for _, r := range results {
		for kind, n := range r.counts {
			total.counts[kind] += n
		}
		for kind, n := range r.faults {
			total.faults[kind] += n
		}
		total.longest, total.took = max(total.longest, r.longest), max(total.took, r.took)
	}

	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	line := func(name string, cell func(*result) any) {
		cells := name + "\t"
		for _, r := range append(results, total) {
			cells += fmt.Sprint(cell(r), "\t")
		}
		_, _ = fmt.Fprintln(w, cells) // to a Builder
	}
	line("", func(r *result) any { return r.name })
	line("time", func(r *result) any { return r.took.Round(time.Second) })
	for kind, name := range countNames {
		line(name, func(r *result) any { return r.counts[kind] })
	}
	line("longest invalidation", func(r *result) any { return r.longest.Round(time.Millisecond) })
	line("faults", func(r *result) any { return r.faultCount() })
	for _, kind := range slices.Sorted(maps.Keys(total.faults)) {
		line(kind, func(r *result) any { return r.faults[kind] })
	}
	_ = w.Flush()
	return text.String()
}
