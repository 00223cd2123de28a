package tenantcache_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
)

// constantTable defines a table that has value under every key.
func constantTable[V any](t *testing.T, n *fixture.Node, value V) *cache.Table[int, V] {
	t.Helper()
	return fixture.Define(t, n.Cache, cache.Spec[int, V]{
		Name: "Constant",
		Load: func(context.Context, cache.Tenant, int) (V, error) { return value, nil },
	})
}

func readFrom[V any](t *testing.T, table *cache.Table[int, V], from cache.Source) V {
	t.Helper()
	got, err := table.Read(t.Context(), "acme", 1)
	fixture.Must(t, err)
	wantEqual(t, got.Source, from)
	return got.Value
}

func TestAnOrdinaryModelComesThroughEveryTier(t *testing.T) {
	t.Parallel()
	type Model struct {
		ID        uuid.UUID
		CreatedAt time.Time
		DeletedAt sql.NullTime
	}
	type Department struct {
		Model
		Name     string
		Note     sql.NullString
		Rank     sql.Null[int32]
		Manager  *int64
		Deputy   *int64
		Budget   decimal.Decimal
		Settings json.RawMessage
		Labels   map[string]string
		Children []*Department
	}
	model := Department{
		Model:    Model{ID: uuid.New(), CreatedAt: time.Now().In(time.FixedZone("CST", 8*3600))},
		Name:     "研发部",
		Note:     sql.NullString{Valid: true},
		Rank:     sql.Null[int32]{V: -3, Valid: true},
		Manager:  new(int64),
		Budget:   decimal.RequireFromString("12345678901234567890.05"),
		Settings: json.RawMessage(`{"b":1,"a":[null]}`),
		Labels:   map[string]string{},
		Children: []*Department{{Name: "Ops", Children: []*Department{}}, nil},
	}
	s := newSite(t)
	a, b := constantTable(t, s.node(), model), constantTable(t, s.node(), model)
	first := readFrom(t, a, cache.FromLoader)
	wantEqual(t, asJSON(t, first), asJSON(t, model))
	for _, later := range []Department{readFrom(t, a, cache.FromMemory), readFrom(t, b, cache.FromRedis), readFrom(t, b, cache.FromMemory)} {
		if !reflect.DeepEqual(later, first) {
			t.Errorf("got %+v, and first %+v", later, first)
		}
	}
}

func asJSON[V any](t *testing.T, v V) string {
	t.Helper()
	text, err := json.Marshal(v)
	fixture.Must(t, err)
	return string(text)
}

func TestWaitersGetPrivateCopies(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		n, stall := s.start(cfg), s.db.StallNext()
		var edits []*future[[]fixture.Role]
		for range 10 {
			edits = append(edits, begin(t, func() ([]fixture.Role, error) {
				batch, err := n.Roles.GetOrCreateMany(t.Context(), "acme", []int64{100})
				if err == nil {
					batch[100][0].Perms[0] += "!"
				}
				return batch[100], err
			}))
		}
		waitMisses(t, n, 10)
		stall.Release()
		for _, edit := range edits {
			wantEqual(t, edit.get()[0].Perms[0], "acme:admin!")
		}
		roles, err := n.Roles.GetOrCreate(t.Context(), "acme", 100)
		fixture.Must(t, err)
		wantEqual(t, roles[0].Perms[0], "acme:admin")
	})
}

func TestALoaderKeepsNoHoldOnItsValue(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		buffer := []string{"read"}
		table := constantTable(t, s.start(cfg), buffer)
		readFrom(t, table, cache.FromLoader)
		buffer[0] = "write"
		wantEqual(t, readFrom(t, table, cache.FromMemory)[0], "read")
	})
}

func TestSharedGivesTheCachedValueItself(t *testing.T) {
	bothWays(t, func(t *testing.T, s *site, cfg cache.Config) {
		n := s.start(cfg, func(spec *fixture.Spec) { spec.Shared = true })
		read := func() *fixture.Role {
			roles, err := n.Roles.GetOrCreate(t.Context(), "acme", 100)
			fixture.Must(t, err)
			return &roles[0]
		}
		wantEqual(t, read(), read())
	})
}

func TestADeployThatAddsAField(t *testing.T) {
	t.Parallel()
	type before struct{ Name string }
	type after struct {
		Name      string
		Suspended bool
	}
	s := newSite(t)
	old, next := constantTable(t, s.node(), before{"ann"}), constantTable(t, s.node(), after{"ann", true})
	readFrom(t, old, cache.FromLoader)
	wantEqual(t, readFrom(t, next, cache.FromLoader).Suspended, true)
	readFrom(t, old, cache.FromMemory)
	readFrom(t, next, cache.FromMemory)

	fixture.Must(t, old.Invalidate(promptly(t), "acme", 1))
	readFrom(t, next, cache.FromLoader)
	readFrom(t, old, cache.FromLoader)
	fixture.Must(t, next.Invalidate(promptly(t), "acme", 1))
	readFrom(t, old, cache.FromLoader)
}

func TestADeployThatChangesAFieldsType(t *testing.T) {
	t.Parallel()
	type before struct{ Rights int32 }
	type after struct{ Rights int64 }
	s := newSite(t)
	readFrom(t, constantTable(t, s.node(), before{1}), cache.FromLoader)
	wantEqual(t, readFrom(t, constantTable(t, s.node(), after{1 << 40}), cache.FromLoader).Rights, 1<<40)
}

func TestALargeValueIsCompressed(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&text, "/system/menu/%d/list,", i%500)
	}
	s := newSite(t)
	readFrom(t, constantTable(t, s.node(), text.String()), cache.FromLoader)
	if stored := s.rdb.StrLen(t.Context(), s.key("*:Constant:*")).Val(); stored > int64(text.Len()/4) {
		t.Errorf("%d bytes in Redis for %d", stored, text.Len())
	}
	wantEqual(t, readFrom(t, constantTable(t, s.node(), ""), cache.FromRedis) == text.String(), true)
}

func TestAValueTooLargeIsReturnedAndCounted(t *testing.T) {
	t.Parallel()
	noise := make([]byte, cache.MaxValueBytes+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for name, parts := range map[string]int{"just past the limit": 1, "far past it": 9} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			value, part := make([]string, parts), string(noise)
			for i := range value {
				value[i] = part
			}
			s := newSite(t)
			n := s.node()
			table := constantTable(t, n, value)
			wantEqual(t, reflect.DeepEqual(readFrom(t, table, cache.FromLoader), value), true)
			counts := n.Stats().Tables["Constant"]
			wantEqual(t, counts.TooLarge, 1)
			wantEqual(t, counts.Entries, 0)
			wantEqual(t, len(s.rdb.Keys(t.Context(), "*:Constant:*").Val()), 0)
		})
	}
}

func TestAValueThatContainsItselfIsAnError(t *testing.T) {
	t.Parallel()
	type menu struct{ Parent *menu }
	root := new(menu)
	root.Parent = root
	table := constantTable(t, newSiteWithoutServer(t).start(steadyConfig(nil)), root)
	wantErr(t, errOf(table.GetOrCreate(t.Context(), "acme", 1)), cache.ErrTooDeep)
}

func TestDamageInRedisIsAMiss(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ctx := t.Context()
	n := s.node(func(spec *fixture.Spec) { spec.LocalTTL = time.Millisecond })
	read := func(from cache.Source) {
		t.Helper()
		time.Sleep(time.Millisecond) // LocalTTL
		wantFrom(t, n, "acme", 100, "admin", from)
	}
	wantMended := func(damage error) {
		t.Helper()
		fixture.Must(t, damage)
		read(cache.FromLoader)
		read(cache.FromRedis)
	}
	wantMended(nil)

	entry := s.key("*:UserRoles:*")
	for i := range len(s.rdb.Get(ctx, entry).Val()) {
		held := []byte(s.rdb.Get(ctx, entry).Val())
		held[i] ^= 1
		wantMended(s.rdb.Set(ctx, entry, held, 0).Err())
	}
	whole := s.rdb.Get(ctx, entry).Val()
	for _, held := range []string{"", "C", strings.Repeat("C", 200), whole[:9], whole[:len(whole)-1], whole + "x"} {
		wantMended(s.rdb.Set(ctx, entry, held, 0).Err())
	}
	for _, key := range []string{entry, "tenant:{acme}:PermissionVersion", "tenant:{acme}:@version"} {
		fixture.Must(t, s.rdb.Del(ctx, key).Err())
		wantMended(s.rdb.LPush(ctx, key, "a list").Err())
		if key != entry {
			wantMended(s.rdb.Set(ctx, key, "no number", 0).Err())
		}
	}
	wantEqual(t, roleCounts(n).RedisErrors, 0)
}
