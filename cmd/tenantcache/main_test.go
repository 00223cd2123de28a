package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// The tests run the command as a process, as an operator does: this binary
// again, with asCommand set.
const asCommand = "TENANTCACHE_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	logging.Disable()
	m.Run()
}

// A shell runs the command with an environment.
type shell struct {
	t   *testing.T
	env []string
}

func at(t *testing.T, url string) shell {
	return shell{t: t, env: []string{"TENANTCACHE_REDIS=" + url, "TENANTCACHE_PREFIX=app:"}}
}

func (s shell) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], append([]string{"--lease", fixture.Lease.String(), "--timeout", "10s"}, args...)...)
	cmd.Env = append([]string{asCommand + "=1", "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + os.Getenv("GOCOVERDIR")}, s.env...)
	return cmd
}

type result struct {
	t              *testing.T
	args           []string
	code           int
	stdout, stderr string
}

func (r result) String() string {
	return fmt.Sprintf("%q: exit code %d\n%s%s", r.args, r.code, r.stdout, r.stderr)
}

func (s shell) finish(cmd *exec.Cmd) result {
	s.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		s.t.Fatal(err)
	}
	return result{t: s.t, args: cmd.Args[1:], code: cmd.ProcessState.ExitCode(), stdout: stdout.String(), stderr: stderr.String()}
}

func (s shell) run(args ...string) result {
	s.t.Helper()
	return s.finish(s.command(args...))
}

func (s shell) ok(args ...string) result {
	s.t.Helper()
	return s.run(args...).exits(0)
}

func (r result) exits(code int) result {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("want exit code %d: %v", code, r)
	}
	return r
}

func (r result) says(texts ...string) result {
	r.t.Helper()
	all := strings.Join(strings.Fields(r.stdout+r.stderr), " ")
	for _, want := range texts {
		if !strings.Contains(all, want) {
			r.t.Errorf("want %q in %v", want, r)
		}
	}
	return r
}

func (r result) omits(texts ...string) result {
	r.t.Helper()
	for _, unwanted := range texts {
		if strings.Contains(r.stdout+r.stderr, unwanted) {
			r.t.Errorf("want no %q in %v", unwanted, r)
		}
	}
	return r
}

// decoded is standard output, which must be one JSON value. Scripts depend on
// the fields' names, so the tests spell them out.
func decoded[T any](r result) (v T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &v); err != nil {
		r.t.Fatalf("%v in %v", err, r)
	}
	return v
}

// A deployment is one node, with users 100 and 101 of acme in both tiers, and the
// operator's shell.
type deployment struct {
	shell
	db     *fixture.DB
	node   *fixture.Node
	server *redistest.Server // nil unless made by deploy
}

func deploy(t *testing.T, args ...string) *deployment {
	server := redistest.Start(t, args...)
	d := deployOn(t, server.Client(), "redis://"+server.Addr)
	d.server = server
	return d
}

func deployOn(t *testing.T, rdb redis.UniversalClient, url string) *deployment {
	d := &deployment{shell: at(t, url), db: new(fixture.DB)}
	d.node = d.start(rdb, fixture.Lease)
	// On a busy machine a load's claim can lapse, and then only memory has it.
	witness := d.start(rdb, fixture.Lease)
	for uid, role := range map[int64]string{100: "admin", 101: "guest"} {
		redistest.Eventually(t, func() bool {
			d.warm("acme", uid, role)
			_, stored, _ := witness.Roles.Get(t.Context(), "acme", uid)
			if !stored {
				fixture.Must(t, d.node.Roles.Invalidate(t.Context(), "acme", uid))
			}
			return stored
		})
	}
	fixture.Must(t, witness.Close())
	return d
}

func (d *deployment) start(rdb redis.UniversalClient, lease time.Duration) *fixture.Node {
	cfg := fixture.Config(rdb)
	cfg.Prefix, cfg.Lease = "app:", lease
	return fixture.Start(d.t, cfg, d.db, func(s *fixture.Spec) {
		s.NotFoundTTL = time.Hour
		s.Tags = func(_ int64, roles []fixture.Role) []string { return []string{"role:" + roles[0].Name} }
	})
}

// warm caches a role, and then changes it to "new" behind the cache's back.
func (d *deployment) warm(tenant cache.Tenant, uid int64, role string) {
	d.t.Helper()
	d.db.Set(tenant, uid, role)
	d.node.Warm(tenant, uid, role)
	d.db.Set(tenant, uid, "new")
}

func TestMistakesOfUsage(t *testing.T) {
	t.Parallel()
	sh := at(t, "redis://"+redistest.Start(t).Addr)
	for says, args := range map[string][]string{
		"unknown command":        {"bmup", "acme"},
		"usage: tenantcache":     {"bump"},
		"no tenant":              {"bump", ""},
		"name is empty":          {"bump", "acme", ""},
		"white space":            {"bump", "acme", "DictVersion\r"},
		"needs a KEY":            {"invalidate", "acme", "UserRoles"},
		"key is empty":           {"invalidate", "acme", "UserRoles", ""},
		"empty tag":              {"invalidate", "acme", "--tag", ""},
		"not both":               {"invalidate", "acme", "--tag", "a", "b"},
		"need a TABLE":           {"invalidate", "acme", "--parts"},
		"not an encoded key":     {"invalidate", "acme", "UserRoles", "--encoded", "1\ntenant other"},
		"brace":                  {"nodes", "--prefix", "{a}"},
		"--lease is 1ms":         {"nodes", "--lease", "1ms"},
		"set TENANTCACHE_REDIS":  {"nodes", "--redis", ""},
		"unknown flag: --colour": {"nodes", "--colour"},
	} {
		r := sh.run(append(args, "--json")...).exits(exitUsage).says("--help")
		if got := decoded[struct{ Error string }](r).Error; !strings.Contains(got, says) {
			t.Errorf("want %q in %v", says, r)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	const hostile = "a\x1b[2J\u009b\u202e\r\n\tb\x7f"
	d := deploy(t)
	table := fixture.Define(t, d.node.Cache, cache.Spec[string, map[string]string]{
		Name: hostile, Version: hostile,
		Load: func(context.Context, cache.Tenant, string) (map[string]string, error) {
			return map[string]string{hostile: hostile}, nil
		},
		Tags: func(string, map[string]string) []string { return []string{hostile} },
	})
	_, err := table.GetOrCreate(t.Context(), hostile, hostile)
	fixture.Must(t, err)
	for _, args := range [][]string{
		{"inspect", hostile}, {"inspect", hostile, hostile}, {"inspect", hostile, hostile, hostile},
		{"inspect", hostile, hostile, hostile, "--json"}, {"inspect", hostile + "?"},
		{"bump", hostile, "Typo"}, {"invalidate", hostile, "--tag", hostile}, {"nodes", "--" + hostile},
	} {
		d.run(args...).says("[2J").omits("\x1b", "\u009b", "\u202e", "\r", "\t", "\x7f", "\nb")
	}
	if got := decoded[struct{ Tenant string }](d.ok("inspect", hostile, "--json")).Tenant; got != hostile {
		t.Errorf("JSON gave %q back", got)
	}
	d.warm("租户", 1, "管理员")
	d.ok("inspect", "租户", "UserRoles", "1").says(`"Name": "管理员"`, "Tags role:管理员")
}
