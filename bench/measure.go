package main

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/pprof/profile"
	"golang.org/x/sync/errgroup"
)

// timing is what a timed part took. Allocations are the whole process's.
type timing struct {
	elapsed time.Duration
	mallocs uint64
	redis   time.Duration // of its processor
	ops     int
}

func (t timing) each() figure     { return took("Time", t.elapsed).per(t.ops) }
func (t timing) rate() figure     { return figure{"Rate", perSecond, float64(t.ops) / t.elapsed.Seconds()} }
func (t timing) redisCPU() figure { return took("Redis CPU", t.redis).per(t.ops) }
func (t timing) allocations() figure {
	return figure{"Allocations", number, float64(t.mallocs)}.per(t.ops)
}

// timed runs work, which returns how many operations it did, on a freshly collected heap.
func (e *env) timed(work func() int) timing {
	if !e.tiny {
		runtime.GC()
	}
	redis := e.redisCPU()
	e.must(e.profile.start())
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	begun := time.Now()
	ops := work()
	elapsed := time.Since(begun)
	runtime.ReadMemStats(&after)
	e.must(e.profile.stop())
	return timing{elapsed, after.Mallocs - before.Mallocs, e.redisCPU() - redis, ops}
}

// together runs work on that many goroutines, and gives each its number.
func (e *env) together(goroutines int, work func(g int) error) {
	var group errgroup.Group
	for g := range goroutines {
		group.Go(func() error { return work(g) })
	}
	e.must(group.Wait())
}

// share has goroutines do op once for each number below n, and returns n.
func (e *env) share(goroutines, n int, op func(i int) error) int {
	var next atomic.Int64
	e.together(min(goroutines, n), func(int) error {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			if err := op(i); err != nil {
				return err
			}
		}
		return nil
	})
	return n
}

// spin has goroutines repeat op for -time, each going round the numbers below
// n from a place of its own. They share nothing, and seldom read the clock.
func (e *env) spin(goroutines, n int, op func(i int) error) timing {
	stride := e.size(256, 4)
	return e.timed(func() int {
		var total atomic.Int64
		deadline := time.Now().Add(e.time)
		e.together(goroutines, func(g int) error {
			i, ops := g*n/goroutines, 0
			for ; ops == 0 || time.Now().Before(deadline); ops += stride {
				for range stride {
					if err := op(i); err != nil {
						return err
					}
					if i++; i == n {
						i = 0
					}
				}
			}
			total.Add(int64(ops))
			return nil
		})
		return int(total.Load())
	})
}

// latency returns how long op took.
func (e *env) latency(op func() error) time.Duration {
	begun := time.Now()
	e.must(op())
	return time.Since(begun)
}

func quantile[T ~int64 | ~float64](values []T, q float64) T {
	sorted := slices.Sorted(slices.Values(values))
	at := q * float64(len(sorted)-1)
	low := int(at)
	return sorted[low] + T((at-float64(low))*float64(sorted[min(low+1, len(sorted)-1)]-sorted[low]))
}

// A profiler joins profiles of the timed parts, leaving set-up out. A nil one does nothing.
type profiler struct {
	current bytes.Buffer
	parts   []*profile.Profile
}

func (p *profiler) start() error {
	if p == nil {
		return nil
	}
	p.current.Reset()
	return pprof.StartCPUProfile(&p.current)
}

func (p *profiler) stop() error {
	if p == nil {
		return nil
	}
	pprof.StopCPUProfile()
	part, err := profile.Parse(&p.current)
	p.parts = append(p.parts, part)
	return err
}

func (p *profiler) save(path string) error {
	if p == nil {
		return nil
	}
	whole, err := profile.Merge(p.parts)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(whole.Write(file), file.Close())
}
