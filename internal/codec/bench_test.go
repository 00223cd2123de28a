package codec_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

type Role struct {
	ID   int64
	Code string
	Name string
}

type Menu struct {
	ID, ParentID     int64
	Name, Path, Icon string
	Sort             int
	Hidden           bool
	Children         []Menu
}

type MenuNode struct {
	ID, ParentID     int64
	Name, Path, Icon string
	Sort             int
	Hidden           bool
	Children         []*MenuNode
}

type Account struct {
	ID        uint
	CreatedAt time.Time
	Email     string
	Nickname  *string
	Scopes    []string
	Score     float64
}

func roles() []Role {
	return []Role{{1, "admin", "Administrator"}, {20, "editor", "Content editor"}, {300, "viewer", "Viewer"}}
}

func menus(parent int64, widths ...int) (all []Menu) {
	for i := 0; len(widths) > 0 && i < widths[0]; i++ {
		id := parent*10 + int64(i) + 1
		all = append(all, Menu{id, parent, fmt.Sprint("Menu item ", id), fmt.Sprint("/system/section/", id), "icon-settings", i, i%3 == 0, menus(id, widths[1:]...)})
	}
	return all
}

func menuNodes(from []Menu) (all []*MenuNode) {
	for _, m := range from {
		all = append(all, &MenuNode{m.ID, m.ParentID, m.Name, m.Path, m.Icon, m.Sort, m.Hidden, menuNodes(m.Children)})
	}
	return all
}

func listOf[T any](n int, item func(int) T) []T {
	all := make([]T, n)
	for i := range all {
		all[i] = item(i)
	}
	return all
}

func mapOf[T any](n int, item func(int) T) map[string]T {
	all := map[string]T{}
	for i := range n {
		all[label(i)] = item(i)
	}
	return all
}

func label(i int) string { return fmt.Sprint("system:user:", i) }

func role(i int) Role { return Role{int64(i), label(i), "Role"} }

func account(i int) Account {
	return Account{uint(i), time.Unix(1_800_000_000+int64(i), 0).UTC(), label(i), new("nick"), listOf(3, label), 0.5}
}

func document(i int) any {
	return map[string]any{"id": float64(i) + 0.5, "on": true, "name": label(i), "tags": []any{"a", "b"}}
}

func BenchmarkValues(b *testing.B) {
	benchmark(b, "roles", roles())
	benchmark(b, "menus", menus(0, 8, 5, 4))
	benchmark(b, "menuPointers", menuNodes(menus(0, 8, 5, 4)))
	benchmark(b, "accounts", listOf(50, account))
	benchmark(b, "strings", listOf(100, label))
	benchmark(b, "stringMap", mapOf(50, label))
	benchmark(b, "structMap", mapOf(50, role))
	benchmark(b, "json", listOf(10, document))
}

// benchmark times each operation beside msgpack's reflection on the same value.
func benchmark[V any](b *testing.B, name string, v V) {
	c := codecFor[V](b)
	data := encode(b, c, v)
	held := decode(b, c, data)
	theirs, err := msgpack.Marshal(v)
	if err != nil {
		b.Fatal(err)
	}
	run := func(op string, f func() error) {
		b.Run(name+"/"+op, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := f(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("Marshal", func() error { _, err := msgpack.Marshal(v); return err })
	run("Encode", func() error { _, err := c.Encode(v); return err })
	run("Unmarshal", func() error { return msgpack.Unmarshal(theirs, new(V)) })
	run("Decode", func() error { _, err := c.Decode(data); return err })
	run("Copy", func() error { c.Copy(&held); return nil })
}
