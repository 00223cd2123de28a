package remote

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/internal/server"
	"github.com/tenantcache/tenantcache/version"
)

const (
	// Renewing a hint keeps its version keys alive and corrects clock drift.
	hintLife = 5 * time.Minute
	// How often a step is tried when the versions turn out to have changed.
	attempts = 4
)

// Tenant is a node's way to one tenant's keys, with its hints about them.
type Tenant struct {
	store *Store
	root  Root
	hints atomic.Pointer[[]*hint] // one for each version name; copied on write
}

// Tenant returns the way to a tenant's keys.
func (s *Store) Tenant(name string) *Tenant {
	return &Tenant{store: s, root: s.cfg.Keys.Tenant(name)}
}

// A hint is what a tenant's versions were when last asked.
type hint struct {
	name        string
	read        lead // the keys of wide and named
	claim       lead // the same, with the values expected
	wide, named version.Value
	wideNumber  uint64
	era         uint64
	// Redis's clock read redisAt no earlier than this node's read askedAt.
	askedAt mono.Time
	redisAt int64
	wrong   atomic.Bool
}

// local converts a time on Redis's clock. It errs on the early side, so that a
// copy in memory never outlives the entry.
func (h *hint) local(redisTime int64) mono.Time {
	return h.askedAt + time.Duration(redisTime-h.redisAt)*time.Microsecond
}

func (t *Tenant) known() []*hint {
	if hints := t.hints.Load(); hints != nil {
		return *hints
	}
	return nil
}

func (t *Tenant) hint(ctx context.Context, name string) (*hint, error) {
	for _, h := range t.known() {
		if h.name == name && !h.wrong.Load() && h.era == t.store.era.Load() && mono.Now()-h.askedAt < hintLife {
			return h, nil
		}
	}
	return t.ask(ctx, name)
}

func (t *Tenant) ask(ctx context.Context, name string) (*hint, error) {
	h := &hint{name: name, era: t.store.era.Load(), askedAt: mono.Now()}
	j := &job{script: hintScript, keys: []string{t.root.Wide(), t.root.Version(name)}}
	if err := t.do(ctx, j, 2); err != nil {
		return nil, err
	}
	h.wide, h.named = version.Value(server.Text(j.reply, 0)), version.Value(server.Text(j.reply, 1))
	h.wideNumber, h.redisAt = h.wide.Number(), server.Number(j.reply, 2)
	if h.wideNumber == 0 || h.named == "" {
		return nil, errShortReply
	}
	h.read, h.claim = lead{keys: j.keys}, lead{keys: j.keys, args: []any{string(h.wide + h.named)}}
	// A racing update may be lost, which costs a round trip later.
	hints := []*hint{h}
	for _, other := range t.known() {
		if other.name != name {
			hints = append(hints, other)
		}
	}
	t.hints.Store(&hints)
	return h, nil
}

// Doubt marks the hints that c makes wrong, which saves the round trip that
// would find it out.
func (t *Tenant) Doubt(c version.Change) {
	for _, h := range t.known() {
		if c.All || slices.Contains(c.Versions, h.name) {
			h.wrong.Store(true)
		}
	}
}

// Version returns the later of a named version and the tenant-wide one, which
// changes whenever either does.
func (t *Tenant) Version(ctx context.Context, name string) (uint64, error) {
	h, err := t.ask(ctx, name)
	if err != nil {
		return 0, err
	}
	return max(h.named.Number(), h.wideNumber), nil
}

// withHint runs step, which reports whether Redis agreed with the hint.
func (t *Tenant) withHint(ctx context.Context, name string, step func(*hint) (bool, error)) error {
	for range attempts {
		h, err := t.hint(ctx, name)
		if err != nil {
			return err
		}
		if agreed, err := step(h); agreed || err != nil {
			return err
		}
		h.wrong.Store(true)
	}
	return errUnsettled
}

func (t *Tenant) do(ctx context.Context, j *job, weight int) error {
	j.root = t.root
	return j.do(ctx, t.store.lane(t.root).reads, weight)
}

// Bytes estimates the heap that t holds, with one hint.
func (t *Tenant) Bytes() int64 { return 520 + 3*int64(len(t.root)) }
