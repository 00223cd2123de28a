package tenantcache_test

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// A batchTable doubles its keys with LoadMany. Negative keys are absent.
type batchTable struct {
	*cache.Table[int64, int64]
	t *testing.T

	mu    sync.Mutex
	calls [][]int64
	stall chan struct{}
}

func newBatchTable(t *testing.T, n *fixture.Node) *batchTable {
	t.Helper()
	b := &batchTable{t: t}
	b.Table = fixture.Define(t, n.Cache, cache.Spec[int64, int64]{Name: "Doubles", LoadMany: b.load})
	return b
}

func (b *batchTable) load(ctx context.Context, _ cache.Tenant, keys []int64) (map[int64]int64, error) {
	b.mu.Lock()
	stall := b.stall
	b.calls, b.stall = append(b.calls, slices.Sorted(slices.Values(keys))), nil
	b.mu.Unlock()
	if stall != nil {
		select {
		case <-stall:
		case <-ctx.Done():
		}
	}
	values := make(map[int64]int64)
	for _, key := range keys {
		if key >= 0 {
			values[key] = 2 * key
		}
	}
	return values, ctx.Err()
}

func (b *batchTable) stallNext() (release func()) {
	stall := make(chan struct{})
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stall = stall
	return func() { close(stall) }
}

func (b *batchTable) begin(keys ...int64) *future[map[int64]int64] {
	return begin(b.t, func() (map[int64]int64, error) { return b.GetOrCreateMany(b.t.Context(), "acme", keys) })
}

func (b *batchTable) waitCalls(n int) {
	b.t.Helper()
	redistest.Eventually(b.t, func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return len(b.calls) >= n
	})
}

func (b *batchTable) wantCalls(want ...[]int64) {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if !reflect.DeepEqual(b.calls, want) {
		b.t.Fatalf("LoadMany was called with %v, want %v", b.calls, want)
	}
}

func wantDoubles(t *testing.T, got map[int64]int64, keys ...int64) {
	t.Helper()
	wantEqual(t, len(got), len(keys))
	for _, key := range keys {
		wantEqual(t, got[key], 2*key)
	}
}

func TestABatchLoadsItsMissesInOneCall(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		table := newBatchTable(t, s.start(cfg))
		wantDoubles(t, table.begin().get())
		wantValue(t, table.Table, "acme", 2, 4, cache.FromLoader)
		for range 2 {
			wantDoubles(t, table.begin(3, -1, 1, 2, 3, -1, 2, 1).get(), 1, 2, 3)
		}
		wantErr(t, errOf(table.GetOrCreate(t.Context(), "acme", -1)), cache.ErrNotFound)
		fixture.Must(t, table.Invalidate(promptly(t), "acme", 1, -1))
		wantDoubles(t, table.begin(-1, 1, 2, 3).get(), 1, 2, 3)
		table.wantCalls([]int64{2}, []int64{-1, 1, 3}, []int64{-1, 1})
	})
}

func TestBatchesAndSingleReadsShareLoads(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		n := s.start(cfg)
		table := newBatchTable(t, n)
		release := table.stallNext()
		first := table.begin(1, 2, 3)
		table.waitCalls(1)
		single := begin(t, func() (int64, error) { return table.GetOrCreate(t.Context(), "acme", 1) })
		second := table.begin(2, 3, 4, 5)
		table.waitCalls(2)
		redistest.Eventually(t, func() bool { return n.Stats().Tables["Doubles"].Misses == 8 })

		release()
		wantEqual(t, single.get(), 2)
		wantDoubles(t, first.get(), 1, 2, 3)
		wantDoubles(t, second.get(), 2, 3, 4, 5)
		table.wantCalls([]int64{1, 2, 3}, []int64{4, 5})
	})
}

func TestABatchWithOnlyLoad(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		n := s.start(cfg)
		s.db.Set("acme", 101, "viewer")
		got, err := n.Roles.GetOrCreateMany(t.Context(), "acme", []int64{100, 101, 102, 100})
		if err != nil || len(got) != 2 || got[100][0].Name != "admin" || got[101][0].Name != "viewer" {
			t.Fatalf("got %v, %v", got, err)
		}
		s.wantLoads(3)
		s.db.Fail(errDatabase)
		wantErr(t, errOf(n.Roles.GetOrCreateMany(t.Context(), "acme", []int64{100, 103})), errDatabase)
	})
}

func TestALargeBatch(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b := newBatchTable(t, s.node()), newBatchTable(t, s.node())
	keys := userIDs(0, 1500) // several round trips
	wantDoubles(t, a.begin(keys...).get(), keys...)
	a.wantCalls(keys)
	wantDoubles(t, b.begin(keys...).get(), keys...)
	b.wantCalls()

	// More than Lua can unpack, and more than are ever named one by one.
	for _, many := range [][]int64{userIDs(0, 9000), userIDs(0, 20_000)} {
		fixture.Must(t, a.Invalidate(promptly(t), "acme", many...))
		wantValue(t, b.Table, "acme", 0, 0, cache.FromLoader)
		wantValue(t, b.Table, "acme", 1499, 2998, cache.FromLoader)
	}
}
