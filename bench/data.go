package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"strconv"
	"sync/atomic"

	"github.com/vmihailenco/msgpack/v5"
)

// A shape makes values that carry a stamp, by which each read is checked.
type shape[V any] struct {
	name  string
	build func(stamp int64) V
	stamp func(V) int64
	large bool
}

// pick returns the size that suits the shape.
func (s shape[V]) pick(small, large int) int {
	if s.large {
		return large
	}
	return small
}

type role struct {
	ID    int64
	Name  string
	Perms []string
}

var roles = shape[[]role]{
	name: "roles",
	build: func(stamp int64) []role {
		return []role{{stamp, "editor", []string{"post:read", "post:write"}}, {7, "viewer", []string{"user:read"}}}
	},
	stamp: func(v []role) int64 { return v[0].ID },
}

type menu struct {
	ID                int64
	Title, Path, Icon string
	Perm              string
	Order             int
	Hidden            bool
	Children          []menu
}

// The loader reuses the branches, so as to be instant.
var menus = shape[menu]{
	name:  "menus",
	build: func(stamp int64) menu { return menu{ID: stamp, Title: "Home", Children: branches} },
	stamp: func(v menu) int64 { return v.ID },
	large: true,
}

var branches = submenus("", []int{6, 5, 4})

func submenus(parent string, fanOut []int) (list []menu) {
	if len(fanOut) == 0 {
		return nil
	}
	words := []string{"users", "orders", "billing", "reports", "audit", "stock", "settings"}
	for i := range fanOut[0] {
		word := words[(i+len(parent))%len(words)]
		path := parent + "/" + word
		list = append(list, menu{
			ID: int64(len(path)*100 + i), Title: "Manage " + word, Path: path, Icon: "icon-" + word,
			Perm: "view" + path, Order: i, Hidden: i == 3, Children: submenus(path, fanOut[1:]),
		})
	}
	return list
}

// A source is one table of the application's database.
type source[K comparable, V any] struct {
	shape[V]
	table   string
	version string // of the tables that a bump covers together
	text    func(K) string
	// row gives the stamp of the row as it is now.
	row   func(tenant string, key K) int64
	tags  func(K, V) []string
	loads atomic.Int64
}

var seed = maphash.MakeSeed()

func stampOf[K comparable](tenant string, key K) int64 {
	return int64((maphash.String(seed, tenant) ^ maphash.Comparable(seed, key)) >> 1)
}

func newSource[K comparable, V any](e *env, s shape[V], text func(K) string) *source[K, V] {
	return &source[K, V]{shape: s, table: s.name + e.space, version: "PermissionVersion", text: text, row: stampOf[K]}
}

func byID[V any](e *env, s shape[V]) *source[int64, V] { return newSource(e, s, decimal) }

func decimal(id int64) string { return strconv.FormatInt(id, 10) }

func (s *source[K, V]) load(tenant string, key K) V {
	s.loads.Add(1)
	return s.build(s.row(tenant, key))
}

func (s *source[K, V]) loaded() int { return int(s.loads.Load()) }

// key is what a peer's user builds on each call.
func (s *source[K, V]) key(tenant string, key K) string {
	return "tenant:" + tenant + ":" + s.table + ":" + s.text(key)
}

func (s *source[K, V]) keys(tenant string, keys []K) []string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = s.key(tenant, key)
	}
	return names
}

// A ref names an entry, and the stamp that a read of it must return.
type ref[K comparable] struct {
	tenant string
	key    K
	stamp  int64
}

func tenantName(i int) string { return "org-" + strconv.Itoa(1000+i) }

// refs returns n entries from the first-th on, dealt out to tenants in turn.
// User ids overlap between tenants.
func refs(first, n, tenants int) []ref[int64] {
	return refsOf(first, n, tenants, func(id int64) int64 { return id })
}

func refsOf[K comparable](first, n, tenants int, key func(id int64) K) []ref[K] {
	names := make([]string, tenants)
	for i := range names {
		names[i] = tenantName(i)
	}
	list := make([]ref[K], n)
	for i := range list {
		tenant, k := names[(first+i)%tenants], key(int64(10_000+(first+i)/tenants))
		list[i] = ref[K]{tenant, k, stampOf(tenant, k)}
	}
	return list
}

func keysOf[K comparable](list []ref[K]) []K {
	keys := make([]K, len(list))
	for i, r := range list {
		keys[i] = r.key
	}
	return keys
}

var errWrongValue = errors.New("a read returned the wrong value")

// reader returns an operation that reads the i-th of list and checks its stamp.
func (t table[K, V]) reader(ctx context.Context, list []ref[K]) func(i int) error {
	get, stamp, undecoded := t.get, t.source.stamp, t.undecoded
	return func(i int) error {
		r := &list[i]
		v, err := get(ctx, r.tenant, r.key)
		if err == nil && !undecoded && stamp(v) != r.stamp {
			return errWrongValue
		}
		return err
	}
}

// verify reads r and compares the whole value.
func (t table[K, V]) verify(r ref[K]) error {
	got, err := t.get(background, r.tenant, r.key)
	if err != nil || t.undecoded {
		return err
	}
	// Encoded, equal times and maps are equal bytes.
	var encoded [2]bytes.Buffer
	for i, v := range []V{got, t.source.build(r.stamp)} {
		if err := msgpack.NewEncoder(&encoded[i]).SetSortMapKeys(true).Encode(v); err != nil {
			return err
		}
	}
	if !bytes.Equal(encoded[0].Bytes(), encoded[1].Bytes()) {
		return fmt.Errorf("%w: %+v", errWrongValue, got)
	}
	return nil
}
