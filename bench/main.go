// Command bench measures tenantcache beside its peers, on real Redis servers,
// and writes the tables and the chart of docs/performance.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/tenantcache/tenantcache/internal/redistest"
)

const (
	docPath   = "../docs/performance.md"
	chartPath = "../docs/performance.svg"
)

// benchmarks returns every case, in the order of the document.
func benchmarks() []benchmark {
	return []benchmark{
		localShared(), localPrivate(), redisHit(), redisHitAlone(), miss(), batch(),
		dropTenant(), invalidateKeys(), bump(), hitRate(), adminRequest(), variations(),
		taggedHit(), invalidateTags(), metrics(), scopedClient(), middleware(), bloomFilter(),
		silentRedis(), noisyTenant(), purge(), scaleTenants(), scaleNodes(), scaleEntries(),
	}
}

func main() {
	if err := command(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func command() error {
	var o options
	var rows *regexp.Regexp
	pattern := func(into **regexp.Regexp) func(string) error {
		return func(s string) (err error) {
			*into, err = regexp.Compile(s)
			return err
		}
	}
	flag.Func("run", "run the rows whose \"case/row\" matches this `regexp`, and only print", pattern(&rows))
	flag.Func("only", "run the contenders that match this `regexp`, and only print", pattern(&o.only))
	flag.IntVar(&o.rounds, "rounds", 0, "trials of each contender (default 5, fewer for long cases)")
	flag.DurationVar(&o.time, "time", usualTime, "length of a short trial; longer ones, and counts of reads, scale with it")
	write := flag.Bool("write", false, "with -run: run the matching cases whole, and replace their tables in the document")
	list := flag.Bool("list", false, "print the rows and run nothing")
	profile := flag.String("cpuprofile", "", "write a CPU profile of the timed parts to this `file`")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: choose cases with -run", flag.Arg(0))
	case o.rounds < 0 || o.time <= 0:
		return errors.New("-rounds and -time must be positive")
	case *write && (o.only != nil || *profile != ""):
		return errors.New("-write needs every contender, undisturbed: drop -only and -cpuprofile")
	}
	chosen := choose(benchmarks(), rows, *write)
	if len(chosen) == 0 {
		return fmt.Errorf("no row matches %q: see -list", rows)
	}
	if *list {
		for _, b := range chosen {
			for _, r := range b.rows {
				fmt.Println(b.name + "/" + r.name)
			}
		}
		return nil
	}
	if *profile != "" {
		o.profile = new(profiler)
	}
	*write = *write || rows == nil && o.only == nil && o.profile == nil

	logging.Disable() // go-redis would print the outages that cases cause

	// Without this, a contender that holds little memory would be collected far
	// more often than it is inside an application.
	ballast := make([]byte, 64<<20)
	defer runtime.KeepAlive(ballast)

	for _, b := range chosen {
		if err := report(b, o, *write); err != nil {
			return err
		}
	}
	return o.profile.save(*profile)
}

// choose keeps the rows that match, or with whole, the cases that have one.
func choose(all []benchmark, rows *regexp.Regexp, whole bool) (chosen []benchmark) {
	for _, b := range all {
		matching := slices.DeleteFunc(slices.Clone(b.rows), func(r row) bool {
			return rows != nil && !rows.MatchString(b.name+"/"+r.name)
		})
		if !whole {
			b.rows = matching
		}
		if len(matching) > 0 {
			chosen = append(chosen, b)
		}
	}
	return chosen
}

// report runs one case and prints its tables.
func report(b benchmark, o options, write bool) error {
	var program redistest.Program
	defer program.Close()
	begun, server := time.Now(), redistest.Start(&program)
	results := b.run(&program, server, o)
	if len(results) == 0 {
		return nil
	}
	text := tables(results)
	fmt.Printf("## %s (%.0f s)\n\n%s\n", b.name, time.Since(begun).Seconds(), text)
	if !write {
		return nil
	}
	text += fmt.Sprintf("\nMeasured on %s with `-rounds %d -time %v`.\n", begun.Format(time.DateOnly), b.roundsUnder(o), o.time)
	return publish(docPath, chartPath, block{b.name, text}, block{"machine", machine(server)})
}
