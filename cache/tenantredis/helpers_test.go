package tenantredis_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/tenantredis"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// backend is a server or a cluster, with a scoped client and a plain one.
type backend struct {
	rdb, plain redis.UniversalClient
	mini       bool
}

// everywhere runs test on each kind of backend.
func everywhere(t *testing.T, test func(*testing.T, backend)) {
	t.Parallel()
	standalone := func(protocol int) func(*testing.T) backend {
		return func(t *testing.T) backend {
			s, option := redistest.Start(t), func(o *redis.Options) { o.Protocol = protocol }
			return backend{rdb: s.Client(option), plain: s.Client(option)}
		}
	}
	for name, start := range map[string]func(*testing.T) backend{
		"RESP2": standalone(2),
		"RESP3": standalone(3),
		"Cluster": func(t *testing.T) backend {
			c := redistest.StartCluster(t)
			return backend{rdb: c.Client(), plain: c.Client()}
		},
		"miniredis": func(t *testing.T) backend {
			addr := miniredis.RunT(t).Addr()
			b := backend{rdb: redis.NewClient(&redis.Options{Addr: addr}), plain: redis.NewClient(&redis.Options{Addr: addr}), mini: true}
			t.Cleanup(func() { _, _ = b.rdb.Close(), b.plain.Close() })
			return b
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := start(t)
			scope(t, b.rdb)
			test(t, b)
		})
	}
}

func scope[C redis.UniversalClient](t testing.TB, rdb C) C {
	t.Helper()
	ok(t, tenantredis.Scope(t.Context(), rdb, tenantredis.Config{}))
	return rdb
}

func as(t testing.TB, tenant cache.Tenant) context.Context {
	return cache.WithTenant(t.Context(), tenant)
}

// stored returns the full name of every key, sorted.
func stored(t *testing.T, plain redis.UniversalClient) []string {
	t.Helper()
	return scan(t, t.Context(), plain, "*")
}

func scan(t *testing.T, ctx context.Context, rdb redis.UniversalClient, pattern string) []string {
	t.Helper()
	it := rdb.Scan(ctx, 0, pattern, 7).Iterator()
	keys := slices.Compact(slices.Sorted(it.Vals(ctx)))
	ok(t, it.Err())
	return keys
}

func words(line string) (args []any) {
	for word := range strings.FieldsSeq(line) {
		args = append(args, word)
	}
	return args
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func fails(t *testing.T, err, want error, text string) {
	t.Helper()
	if err == nil || want != nil && !errors.Is(err, want) || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want %v with %q", err, want, text)
	}
}
