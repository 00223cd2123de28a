// Command guards shows that the fault suite can fail. It takes each guard out
// of the library in turn, and requires the suite to report a stale read. The
// edits exist only in a build overlay; no file of the checkout changes.
//
// Usage, from the root of the repository:
//
//	go run ./scripts/guards [NAME...]
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	// A run ends at its first violation, so only a guard that is missed takes this long.
	patience = 2 * time.Minute
	// How long the unchanged library must last under each guard's faults.
	control = 5 * time.Second
)

var staleRead = regexp.MustCompile(`node \d: stale read: .*`)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(names []string) (failed error) {
	chosen := guards
	if len(names) > 0 {
		chosen = nil
	}
	for _, name := range names {
		i := slices.IndexFunc(guards, func(g guard) bool { return g.name == name })
		if i < 0 {
			return fmt.Errorf("no guard is named %q; scripts/guards/guards.go lists them", name)
		}
		chosen = append(chosen, guards[i])
	}
	dir, err := os.MkdirTemp("", "guards")
	if err != nil {
		return err
	}
	defer func() { failed = errors.Join(failed, os.RemoveAll(dir)) }()

	whole := filepath.Join(dir, "whole.test")
	if err := build(whole); err != nil {
		return err
	}
	controlled := make(map[[2]string]bool)
	for _, g := range chosen {
		// Otherwise the stale read might have nothing to do with the edit.
		if schedule := [2]string{g.setup, g.faults}; !controlled[schedule] {
			if out, err := g.play(whole, control); err != nil {
				return fmt.Errorf("the suite fails with every guard in place: %w\n%s", err, out)
			}
			controlled[schedule] = true
		}
		if err := g.check(dir); err != nil {
			fmt.Printf("%-17s FAILED\n", g.name)
			failed = errors.Join(failed, fmt.Errorf("%s: %w", g.name, err))
		}
	}
	return failed
}

// edit returns the guard's file, under root, without the guard.
func (g guard) edit(root string) ([]byte, error) {
	text, err := os.ReadFile(filepath.Join(root, g.file))
	if err != nil {
		return nil, err
	}
	if n := strings.Count(string(text), g.from); n != 1 {
		return nil, fmt.Errorf("%s has %q %d times, not once; bring scripts/guards/guards.go up to date", g.file, g.from, n)
	}
	return []byte(strings.Replace(string(text), g.from, g.to, 1)), nil
}

func (g guard) check(dir string) error {
	text, err := g.edit(".")
	if err != nil {
		return err
	}
	edited, overlay, binary := filepath.Join(dir, filepath.Base(g.file)), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "edited.test")
	mapping, err := json.Marshal(map[string]map[string]string{"Replace": {g.file: edited}})
	if err := errors.Join(err, os.WriteFile(edited, text, 0o600), os.WriteFile(overlay, mapping, 0o600)); err != nil {
		return err
	}
	if err := build(binary, "-overlay", overlay); err != nil {
		return err
	}

	begun := time.Now()
	out, err := g.play(binary, patience)
	violation := staleRead.Find(out)
	if err == nil || violation == nil {
		return fmt.Errorf("the suite reported no stale read without it:\n%s", out)
	}
	fmt.Printf("%-17s caught in %4.1f s  %s\n", g.name, time.Since(begun).Seconds(), violation)
	return nil
}

func build(binary string, flags ...string) error {
	args := slices.Concat([]string{"test", "-c", "-vet=off", "-o", binary}, flags, []string{"./internal/chaos"})
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("the suite does not compile: %w\n%s", err, out)
	}
	return nil
}

func (g guard) play(binary string, d time.Duration) ([]byte, error) {
	cmd := exec.Command(binary, "-test.run", "^TestPromisesHoldUnderFaults$/^"+g.setup+"$")
	cmd.Env = append(os.Environ(), "CHAOS="+d.String(), "CHAOS_FAULTS="+g.faults)
	return cmd.CombinedOutput()
}
