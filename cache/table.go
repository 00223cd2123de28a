package cache

import (
	"errors"
	"fmt"
	"hash/maphash"
	"math/bits"
	"sync/atomic"

	"github.com/tenantcache/tenantcache/internal/codec"
	"github.com/tenantcache/tenantcache/loader"
	"github.com/tenantcache/tenantcache/local"
	"github.com/tenantcache/tenantcache/remote"
)

// Table caches one kind of value, by tenant and key.
type Table[K comparable, V any] struct {
	c       *Cache
	seed    maphash.Seed
	copies  bool // callers get private copies, and those take work
	watched bool // a hit may start a refresh or an audit
	tally   *tally
	values  *codec.Codec[V]
	keys    *codec.Keys[K]
	spec    Spec[K, V]

	remote    remote.Table
	version   local.Dep
	anyTag    []local.Dep // what an entry may depend on before its tags are known
	absent    *item[K, V] // the answer for a key that a filter rules out
	loads     *loader.Group[K, answer[K, V]]
	refresher refresher[K, V]
	audits    atomic.Int32 // under way
}

// Define adds a table to c. It gives ErrConfig for a Name used twice, and for
// a key or value type that cannot be cached faithfully.
func Define[K comparable, V any](c *Cache, spec Spec[K, V]) (*Table[K, V], error) {
	t := &Table[K, V]{c: c, seed: maphash.MakeSeed(), spec: spec, tally: new(tally)}
	if err := t.init(); err != nil {
		return nil, fmt.Errorf("table %q: %w", spec.Name, err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return nil, ErrClosed
	}
	if _, taken := c.tables.LoadOrStore(spec.Name, t.tally); taken {
		return nil, badConfig("table %q is already defined", spec.Name)
	}
	c.versions.Store(t.spec.Version, struct{}{})
	c.longest = max(c.longest, t.spec.TTL+t.spec.StaleOnError)
	for _, b := range c.allBackends() {
		b.store.KeepFor(c.longest)
	}
	return t, nil
}

func (t *Table[K, V]) init() (err error) {
	s := &t.spec
	if err := s.complete(); err != nil {
		return err
	}
	if t.keys, err = codec.KeysFor[K](); err != nil {
		return badConfig("%w", err)
	}
	if t.values, err = codec.For[V](); err != nil {
		return badConfig("%w", err)
	}
	t.copies = !s.Shared && t.values.Mutable()
	t.watched = s.RefreshAhead > 0 || t.c.cfg.Audit != nil && s.hasLoader()
	t.remote = remote.Table{
		Name: s.Name, Version: string(s.Version), Tagged: s.Tags != nil,
		Fingerprint: t.values.Fingerprint() ^ bits.RotateLeft64(t.keys.Fingerprint(), 17),
	}
	t.version = local.DepOf(versionSpace, string(s.Version))
	if s.Tags != nil {
		t.anyTag = anyTag
	}
	t.absent = &item[K, V]{absent: true}
	t.loads = loader.NewGroup[K, answer[K, V]](t.c.loads)
	t.refresher.loads = loader.NewGroup[K, answer[K, V]](t.c.loads)
	return nil
}

// text returns the form of key that Redis and other nodes know it by.
func (t *Table[K, V]) text(key K) (string, error) {
	text, err := t.keys.Text(key)
	if errors.Is(err, codec.ErrKeyTooLarge) {
		err = fmt.Errorf("%w: %w", ErrTooLarge, err)
	}
	return text, err
}
