package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/internal/redistest"
)

const usualTime = 100 * time.Millisecond

var background = context.Background()

type options struct {
	only    *regexp.Regexp
	rounds  int
	time    time.Duration
	profile *profiler
	tiny    bool // the smoke test's sizes
}

// A benchmark is one case: one block of the document, on a Redis of its own.
type benchmark struct {
	name   string
	rounds int // if fewer than usual
	rows   []row
}

// A row is one workload. Its first entrant is the one that targets judge.
type row struct {
	name     string
	entrants []entrant
	targets  []target
}

type entrant struct {
	name  string
	class class
	trial func(*env) []figure // the first figure is the one compared
}

// class says which targets an entrant is compared in.
type class int

const (
	reference class = iota // ours, a floor or a baseline
	library
	pattern
)

// A result holds each entrant's figures, round by round.
type result struct {
	row
	trials [][][]figure
}

func (b benchmark) roundsUnder(o options) int { return cmp.Or(o.rounds, b.rounds, 5) }

// run interleaves each row's entrants, starting each round with the next one,
// so that a slow spell of the machine falls on all alike.
func (b benchmark) run(tb redistest.TB, server *redistest.Server, o options) (results []result) {
	base := env{TB: tb, options: o, server: server, admin: server.Client()}
	for _, r := range b.rows {
		r.entrants = slices.DeleteFunc(slices.Clone(r.entrants), func(en entrant) bool {
			return o.only != nil && !o.only.MatchString(en.name)
		})
		if len(r.entrants) == 0 {
			continue
		}
		trials := make([][][]figure, len(r.entrants))
		for round := range b.roundsUnder(o) {
			for turn := range r.entrants {
				i := (turn + round) % len(r.entrants)
				e := base
				e.label, e.space, e.first = b.name+"/"+r.name+": "+r.entrants[i].name, strconv.Itoa(i), round == 0
				trials[i] = append(trials[i], e.attempt(r.entrants[i]))
			}
		}
		base.clear()
		results = append(results, result{r, trials})
	}
	return results
}

// env is what one trial runs in. What it starts ends with the trial.
type env struct {
	redistest.TB
	options
	server *redistest.Server
	admin  *redis.Client // the harness's own
	label  string
	space  string // keeps an entrant's keys apart from the others'
	first  bool   // the entrant has nothing in Redis yet

	cleanups []func()
	doubt    string
}

// attempt repeats a trial that did not measure what its row says, as when a
// stall of the machine turns a hit into a load. The third time is a failure.
func (e env) attempt(en entrant) []figure {
	for tries := 1; ; tries++ {
		try := e
		figures := try.once(en)
		if try.doubt == "" {
			return figures
		}
		if tries == 3 {
			e.Fatalf("%s", try.doubt)
		}
		fmt.Fprintf(os.Stderr, "repeating %s: %s\n", e.label, try.doubt)
	}
}

func (e *env) once(en entrant) []figure {
	defer func() {
		for _, f := range slices.Backward(e.cleanups) {
			f()
		}
	}()
	return en.trial(e)
}

func (e *env) Cleanup(f func()) { e.cleanups = append(e.cleanups, f) }

func (e *env) Fatalf(format string, args ...any) {
	e.TB.Fatalf("%s: %s", e.label, fmt.Sprintf(format, args...))
}

func (e *env) must(err error) {
	if err != nil {
		e.Fatalf("%v", err)
	}
}

// expect voids the trial unless ok.
func (e *env) expect(ok bool, format string, args ...any) {
	if !ok && e.doubt == "" {
		e.doubt = fmt.Sprintf(format, args...)
	}
}

// await polls until done, and voids the trial if that takes too long.
func (e *env) await(what string, done func() bool) {
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			e.expect(false, "gave up waiting for %s", what)
			return
		}
	}
}

// size is a size that belongs to the case.
func (e *env) size(full, tiny int) int {
	if e.tiny {
		return tiny
	}
	return full
}

// count is an amount of work that scales with -time.
func (e *env) count(usual int) int { return max(4, int(int64(usual)*int64(e.time)/int64(usualTime))) }

// info reads a number of Redis's INFO.
func (e *env) info(section, name string) int {
	info, err := e.admin.InfoMap(background, section).Result()
	e.must(err)
	n, err := strconv.Atoi(info[section][name])
	e.must(err)
	return n
}

func (e *env) stat(name string) int { return e.info("Stats", name) }

// redisCPU returns the processor time that Redis has used.
func (e *env) redisCPU() (total time.Duration) {
	info, err := e.admin.InfoMap(background, "CPU").Result()
	e.must(err)
	for _, name := range []string{"used_cpu_sys", "used_cpu_user"} {
		spent, err := time.ParseDuration(info["CPU"][name] + "s")
		e.must(err)
		total += spent
	}
	return total
}

func (e *env) keysInRedis() int {
	n, err := e.admin.DBSize(background).Result()
	e.must(err)
	return int(n)
}

// clear removes all tenants' keys. FLUSHALL would take the record of leases
// too, and make the next invalidation wait one out.
func (e *env) clear() {
	e.must(scan(background, e.admin, "tenant:*", func(keys []string) error { return e.admin.Del(background, keys...).Err() }))
}

func scan(ctx context.Context, rdb redis.Cmdable, match string, found func([]string) error) error {
	for cursor := uint64(0); ; {
		keys, next, err := rdb.Scan(ctx, cursor, match, 1000).Result()
		if err == nil && len(keys) > 0 {
			err = found(keys)
		}
		if cursor = next; err != nil || cursor == 0 {
			return err
		}
	}
}
