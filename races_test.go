package tenantcache_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

func TestAReadDoesNotJoinALoadFromBeforeAnInvalidation(t *testing.T) {
	eachRevocation(t, func(t *testing.T, revoke func(*fixture.Node) error) {
		s := newSite(t)
		alone := s.start(steadyConfig(nil))
		for _, nodes := range [][2]*fixture.Node{{s.node(), s.node()}, {alone, alone}} {
			reader, writer := nodes[0], nodes[1]
			s.db.Set("acme", 100, "admin")
			early, stall := s.stalledRead(reader)
			s.db.Set("acme", 100, "viewer")
			fixture.Must(t, revoke(writer))

			wantEqual(t, beginRead(t.Context(), t, reader, 100).get(), "viewer")
			stall.Release()
			wantEqual(t, early.get(), "admin")
			reader.Warm("acme", 100, "viewer")
			writer.Warm("acme", 100, "viewer")
		}
	})
}

func TestALoadFromBeforeAnInvalidationStoresNothing(t *testing.T) {
	eachRevocation(t, func(t *testing.T, revoke func(*fixture.Node) error) {
		s := newSite(t)
		reader, writer := s.node(), s.node()
		early, stall := s.stalledRead(reader)
		s.db.Set("acme", 100, "viewer")
		fixture.Must(t, revoke(writer))
		stall.Release()
		wantEqual(t, early.get(), "admin")

		wantFrom(t, writer, "acme", 100, "viewer", cache.FromLoader)
		wantFrom(t, reader, "acme", 100, "viewer", cache.FromRedis)
	})
}

func TestANodeWithNoLeaseJoinsNoRunningLoad(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	writer := s.node()
	reader, link := s.linked(hastyConfig)
	link.Cut()
	redistest.Eventually(t, func() bool {
		wantErr(t, errOf(roleOf(t.Context(), reader, "acme", 1)), cache.ErrNotFound)
		return backendHealth(reader).OpenBreakers > 0
	})
	early, stall := s.stalledRead(reader)
	s.db.Set("acme", 100, "viewer")
	bump(t, writer, "acme")

	before := s.db.Loads()
	var later []*future[string]
	for range 50 {
		later = append(later, beginRead(t.Context(), t, reader, 100))
	}
	for _, read := range later {
		wantEqual(t, read.get(), "viewer")
	}
	if loads := s.db.Loads() - before; loads > 5 {
		t.Errorf("%d loads for 50 callers, who should share the queued one", loads)
	}
	stall.Release()
	wantEqual(t, early.get(), "admin")
}

func TestAReplyHeldUntilAfterAnInvalidationIsNotKept(t *testing.T) {
	eachRevocation(t, func(t *testing.T, revoke func(*fixture.Node) error) {
		s := newSite(t)
		writer := s.node()
		writer.Want("acme", 100, "admin")
		rdb, held := s.server.Client(), newReplyHolder(t, ":100")
		rdb.AddHook(held)
		reader := s.start(steadyConfig(rdb))
		early := beginRead(t.Context(), t, reader, 100)
		waitFor(t, held.reached)

		s.db.Set("acme", 100, "viewer")
		fixture.Must(t, revoke(writer))
		held.release()
		wantEqual(t, early.get(), "admin")
		reader.Want("acme", 100, "viewer")
	})
}

func TestALoaderDerivesNothingFromWhatRedisKnowsToBeOld(t *testing.T) {
	t.Parallel()
	for name, holdOld := range map[string]func(*site, *fixture.Node){
		"in memory":         func(_ *site, n *fixture.Node) { n.Warm("acme", 100, "admin") },
		"in a running load": func(s *site, n *fixture.Node) { s.stalledRead(n) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			menus := func(n *fixture.Node) *cache.Table[int64, string] {
				return fixture.Define(t, n.Cache, cache.Spec[int64, string]{
					Name: "Menus",
					Load: func(ctx context.Context, tenant cache.Tenant, uid int64) (string, error) {
						role, err := roleOf(ctx, n, tenant, uid)
						return "menu of " + role, err
					},
				})
			}
			writer := s.node()
			reader, link := s.linked(steadyConfig)
			holdOld(s, reader)

			// The bump is in Redis, and waits for the reader, who has not heard.
			link.Subscribers().Hold()
			s.db.Set("acme", 100, "viewer")
			before := currentVersion(t, writer, "acme", cache.PermissionVersion)
			bumped := begin(t, func() (bool, error) { return true, writer.Bump(t.Context(), "acme", cache.PermissionVersion) })
			redistest.Eventually(t, func() bool { return currentVersion(t, writer, "acme", cache.PermissionVersion) != before })

			wantValue(t, menus(reader), "acme", 100, "menu of viewer", cache.FromLoader)
			link.Subscribers().Release()
			bumped.get()
			wantValue(t, menus(writer), "acme", 100, "menu of viewer", cache.FromRedis)
		})
	}
}

func TestALoaderGetsAFreshContext(t *testing.T) {
	type transaction struct{}
	type language struct{}
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		cfg.LoadTimeout = time.Hour
		cfg.LoadContext = func(caller, load context.Context) context.Context {
			return context.WithValue(load, language{}, caller.Value(language{}))
		}
		contexts := make(chan context.Context, 1)
		n := s.start(cfg, func(spec *fixture.Spec) {
			spec.Load = func(ctx context.Context, tenant cache.Tenant, uid int64) ([]fixture.Role, error) {
				contexts <- ctx
				return s.db.Load(ctx, tenant, uid)
			}
		})
		span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}})
		caller := trace.ContextWithSpanContext(cache.WithTenant(promptly(t), "another"), span)
		caller = context.WithValue(context.WithValue(caller, transaction{}, "open"), language{}, "sv")
		fixture.Must(t, errOf(roleOf(caller, n, "acme", 100)))

		ctx := <-contexts
		wantEqual(t, ctx.Value(transaction{}), nil)
		wantEqual(t, ctx.Value(language{}), "sv")
		wantEqual(t, cache.TenantFrom(ctx), "acme")
		wantEqual(t, trace.SpanContextFromContext(ctx).SpanID(), span.SpanID())
		if deadline, _ := ctx.Deadline(); time.Until(deadline) < time.Hour/2 || time.Until(deadline) > time.Hour {
			t.Errorf("the loader's deadline is %v, want one of its own in an hour", deadline)
		}
	})
}

func TestTheLoadOutlivesItsFirstCaller(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		n, stall := s.start(cfg), s.db.StallNext()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		first := beginRead(ctx, t, n, 100)
		waitFor(t, stall.Reached)
		var others []*future[string]
		for range 49 {
			others = append(others, beginRead(t.Context(), t, n, 100))
		}
		waitMisses(t, n, 50)

		cancel()
		wantErr(t, errOf(first.wait()), context.Canceled)
		wantErr(t, errOf(roleOf(within(t, 20*time.Millisecond), n, "acme", 100)), context.DeadlineExceeded)
		stall.Release()
		for _, read := range others {
			wantEqual(t, read.get(), "admin")
		}
		s.wantLoads(1)
	})
}

func TestANestedLoadUsesItsParentsSlot(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		cfg.MaxLoads, cfg.SpareLoads = 1, -1
		n := s.start(cfg)
		running, proceed := make(chan struct{}), make(chan struct{})
		menus := fixture.Define(t, n.Cache, cache.Spec[int64, string]{
			Name: "Menus",
			Load: func(ctx context.Context, tenant cache.Tenant, uid int64) (string, error) {
				close(running)
				<-proceed
				return roleOf(ctx, n, tenant, uid)
			},
		})
		outer := begin(t, func() (string, error) { return menus.GetOrCreate(t.Context(), "acme", 100) })
		waitFor(t, running)
		// A load of the very key that the loader will ask for queues for its slot.
		queued := beginRead(t.Context(), t, n, 100)
		waitMisses(t, n, 1)
		if s.rdb != nil && len(s.rdb.Keys(t.Context(), "*:UserRoles:*").Val()) > 0 {
			t.Error("a load with no slot has claimed its key")
		}
		close(proceed)
		wantEqual(t, outer.get(), "admin")
		wantEqual(t, queued.get(), "admin")
		s.wantLoads(1)
	})
}

func TestLoadersThatReadEachOther(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		n := s.start(cfg)
		// Roles 1 and 2 inherit from each other; 10 from 11, and so on up to 20.
		var paths *cache.Table[int, string]
		paths = fixture.Define(t, n.Cache, cache.Spec[int, string]{
			Name: "Paths",
			Load: func(ctx context.Context, tenant cache.Tenant, role int) (string, error) {
				switch role {
				case 2:
					return paths.GetOrCreate(ctx, tenant, 1)
				case 20:
					return "", nil
				}
				path, err := paths.GetOrCreate(ctx, tenant, role+1)
				return strconv.Itoa(role%10) + path, err
			},
		})
		read := func(role int) *future[string] {
			return begin(t, func() (string, error) { return paths.GetOrCreate(t.Context(), "acme", role) })
		}
		wantErr(t, errOf(read(1).wait()), cache.ErrCycle)
		for _, fromBothEnds := range []*future[string]{read(1), read(2)} {
			wantErr(t, errOf(fromBothEnds.wait()), cache.ErrCycle)
		}
		wantEqual(t, read(10).get(), "0123456789")
	})
}
