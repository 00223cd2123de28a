package tenantcache_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// commit returns a transaction that gives user 100 of acme a role.
func (s *site) commit(role string) func(context.Context) error {
	return func(context.Context) error {
		s.db.Set("acme", 100, role)
		return nil
	}
}

func (s *site) waitNoIntents() {
	s.t.Helper()
	redistest.Eventually(s.t, func() bool { return s.rdb.Exists(s.t.Context(), controlKey+":intents").Val() == 0 })
}

func TestUpdateInvalidatesWhateverItsFunctionDid(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		writer := s.start(cfg)
		reader := writer
		if !cfg.SingleProcess {
			reader = s.node()
		}
		role := "admin"
		// update commits, after a read in mid-transaction, and then calls end.
		update := func(ctx context.Context, target cache.Target, end func(context.Context) error) error {
			defer func() { reader.Want("acme", 100, role) }()
			return writer.Update(ctx, "acme", target, func(ctx context.Context) error {
				reader.Warm("acme", 100, role)
				role += "+"
				s.db.Set("acme", 100, role)
				return end(ctx)
			})
		}
		for _, target := range []cache.Target{cache.PermissionVersion, writer.Roles.Keys(99, 100)} {
			fixture.Must(t, update(t.Context(), target, context.Context.Err))

			err := update(t.Context(), target, func(context.Context) error { return errDatabase })
			wantOutcome(t, err, cache.ErrUpdateFailed)
			wantErr(t, err, errDatabase)

			ctx, cancel := context.WithCancel(t.Context())
			fixture.Must(t, update(ctx, target, func(context.Context) error { cancel(); return nil }))
			cancel()

			func() {
				defer func() { wantEqual(t, recover(), "out of cheese") }()
				_ = update(t.Context(), target, func(context.Context) error { panic("out of cheese") })
			}()
		}
	})
}

// wantOutcome checks that err is exactly one of Update's three errors.
func wantOutcome(t *testing.T, err, want error) {
	t.Helper()
	for _, outcome := range []error{cache.ErrUpdateNotRun, cache.ErrUpdateFailed, cache.ErrNotConfirmed} {
		if errors.Is(err, outcome) != errors.Is(want, outcome) {
			t.Fatalf("got %v, want only %v", err, want)
		}
	}
}

func TestARolledBackUpdateLeavesNothingUncommitted(t *testing.T) {
	type transaction struct{}
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		// As with many ORMs, a query joins the transaction that its context holds.
		n := s.start(cfg, func(spec *fixture.Spec) {
			spec.Load = func(ctx context.Context, tenant cache.Tenant, uid int64) ([]fixture.Role, error) {
				if tx, ok := ctx.Value(transaction{}).(*fixture.DB); ok {
					return tx.Load(ctx, tenant, uid)
				}
				return s.db.Load(ctx, tenant, uid)
			}
		})
		rolledBack := errors.New("rolled back")
		wantErr(t, n.Update(t.Context(), "acme", cache.PermissionVersion, func(ctx context.Context) error {
			tx := new(fixture.DB)
			tx.Set("acme", 100, "uncommitted")
			fixture.Must(t, errOf(roleOf(context.WithValue(ctx, transaction{}, tx), n, "acme", 100)))
			n.Want("acme", 100, "admin")
			return rolledBack
		}), rolledBack)
		n.Warm("acme", 100, "admin")
	})
}

func TestUpdateThatNeverRuns(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	n, link := s.linked(hastyConfig)
	notRun := func(ctx context.Context, target cache.Target) error {
		t.Helper()
		err := n.Update(ctx, "acme", target, func(context.Context) error { t.Error("it ran"); return nil })
		wantOutcome(t, err, cache.ErrUpdateNotRun)
		return err
	}
	wantErr(t, notRun(t.Context(), cache.Targets{cache.PermissionVersion, dictVersion}), cache.ErrUnknownVersion)
	wantErr(t, notRun(t.Context(), nil), cache.ErrConfig)
	wantErr(t, notRun(within(t, 0), cache.PermissionVersion), context.DeadlineExceeded)
	link.Cut()
	_ = notRun(t.Context(), cache.PermissionVersion)
}

func TestUpdateThatCommitsAndCannotInvalidate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	reader := s.start(fixture.Config(s.server.Client()))
	writer, link := s.linked(fixture.Config)
	reader.Warm("acme", 100, "admin")
	writer.Warm("acme", 100, "admin")
	wantOutcome(t, writer.Update(t.Context(), "acme", writer.Roles.Keys(100), func(ctx context.Context) error {
		link.Cut()
		return s.commit("viewer")(ctx)
	}), cache.ErrNotConfirmed)
	writer.Want("acme", 100, "viewer")
	waitRole(t, reader, "acme", "viewer") // with the writer still cut off
}

func TestALiveWritersIntentIsLeftToIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	reader := s.start(fixture.Config(s.server.Client()))
	cfg := fixture.Config(s.server.Client())
	cfg.Lease = 2 * time.Second
	reader.Warm("acme", 100, "admin")
	fixture.Must(t, s.start(cfg).Update(t.Context(), "acme", cache.PermissionVersion, func(context.Context) error {
		time.Sleep(cfg.Lease * 3 / 2)
		reader.Want("acme", 100, "admin")
		s.wantLoads(1)
		return nil
	}))
	before := currentVersion(t, reader, "acme", cache.PermissionVersion)
	s.waitNoIntents()
	wantEqual(t, currentVersion(t, reader, "acme", cache.PermissionVersion), before)
}

func TestACommitThatLandsAfterUpdateGaveUp(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	n := s.start(fixture.Config(s.server.Client()))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	wantOutcome(t, n.Update(ctx, "acme", cache.PermissionVersion, func(ctx context.Context) error {
		cancel() // with COMMIT on its way
		return ctx.Err()
	}), cache.ErrUpdateFailed)
	n.Warm("acme", 100, "admin")
	s.db.Set("acme", 100, "viewer")
	waitRole(t, n, "acme", "viewer")
}

func TestUpdateHasADeadlineAfterWhichItsIntentGoes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	cfg := fixture.Config(s.server.Client())
	cfg.UpdateTimeout = 2 * time.Second
	err := s.start(cfg).Update(t.Context(), "acme", cache.PermissionVersion, func(ctx context.Context) error {
		wantEqual(t, s.rdb.ZCard(t.Context(), controlKey+":intents").Val(), 1)
		waitFor(t, ctx.Done())
		return ctx.Err()
	})
	wantOutcome(t, err, cache.ErrUpdateFailed)
	wantErr(t, err, context.DeadlineExceeded)
	s.waitNoIntents()
}

func TestAKilledWriterIsHealedByTheOthers(t *testing.T) {
	const redisVariable, lease = "TENANTCACHE_TEST_WRITER", 2 * time.Second
	config := func(addr string) cache.Config {
		rdb := redis.NewClient(&redis.Options{Addr: addr})
		t.Cleanup(func() { _ = rdb.Close() })
		cfg := fixture.Config(rdb)
		cfg.Lease = lease
		return cfg
	}
	if addr := os.Getenv(redisVariable); addr != "" {
		// This is the writer's process. It stays in its transaction.
		n := fixture.Start(t, config(addr), new(fixture.DB))
		t.Fatal(n.Update(t.Context(), "acme", n.Roles.Keys(100), func(context.Context) error {
			fmt.Println("committing")
			return errOf(io.ReadAll(os.Stdin))
		}))
	}
	t.Parallel()
	s := newSite(t)
	a, b := s.start(config(s.server.Addr)), s.start(config(s.server.Addr))
	a.Warm("acme", 100, "admin")
	b.Warm("acme", 100, "admin")

	writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	writer.Env = append(os.Environ(), redisVariable+"="+s.server.Addr)
	fixture.Must(t, errOf(writer.StdinPipe()))
	out, err := writer.StdoutPipe()
	fixture.Must(t, err)
	fixture.Must(t, writer.Start())
	said, _ := bufio.NewReader(out).ReadString('\n')
	wantEqual(t, said, "committing\n")
	s.db.Set("acme", 100, "viewer")
	fixture.Must(t, writer.Process.Kill())
	_ = writer.Wait() // it was killed

	time.Sleep(2 * lease)
	a.Warm("acme", 100, "viewer")
	b.Warm("acme", 100, "viewer")

	// The same again for a commit that lands only now.
	s.db.Set("acme", 100, "guest")
	waitRole(t, a, "acme", "guest")
	waitRole(t, b, "acme", "guest")
}
