package invalidation

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenantcache/tenantcache/internal/server"
	"github.com/tenantcache/tenantcache/version"
)

// Intent is a writer's note in Redis that a change is coming. The writer puts
// it off with each renewal. If that stops, the other nodes carry the change
// out, once a lease until its deadline has passed, since a commit may land late.
type Intent struct {
	bus    *Bus
	text   string // "ID\nCHANGES"
	limit  time.Duration
	stored string // "DEADLINE ID\nCHANGES"
}

// intents is what the next renewal has to tell Redis.
type intents struct {
	mu       sync.Mutex
	open     map[string]struct{}
	finished []string
}

// Intend records that c will be due within limit.
func (b *Bus) Intend(ctx context.Context, c version.Change, limit time.Duration) (*Intent, error) {
	in := &Intent{bus: b, text: string(c.Append([]byte(rand.Text() + "\n"))), limit: limit}
	if err := b.intending.Do(ctx, in, c.Len()); err != nil {
		return nil, err
	}
	b.intents.mu.Lock()
	defer b.intents.mu.Unlock()
	b.intents.open[in.stored] = struct{}{}
	return in, nil
}

func (b *Bus) record(ctx context.Context, queued []*Intent) error {
	call := &server.Call{Script: intendScript, Keys: b.keys[2:], Args: []any{b.cfg.Lease.Microseconds()}}
	for _, in := range queued {
		call.Args = append(call.Args, in.limit.Microseconds(), in.text)
	}
	b.cfg.Client.RunDurably(ctx, call)
	for i, in := range queued {
		in.stored = server.Text(call.Reply, i)
	}
	return call.Err
}

// End stops putting the intent off. If it was met it is removed; otherwise it
// is left to be carried out.
func (in *Intent) End(met bool) { in.bus.intents.end(in.stored, met) }

func (l *intents) end(stored string, met bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.open, stored)
	if met {
		l.finished = append(l.finished, stored)
	}
}

func (l *intents) snapshot() (open, finished []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.open)), slices.Clone(l.finished)
}

// forget drops the first n finished intents, which Redis has removed.
func (l *intents) forget(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.finished = slices.Delete(l.finished, 0, n)
}

// carryOut invalidates for writers that have gone quiet. now is Redis's time.
func (b *Bus) carryOut(overdue []any, now int64) {
	for i := range overdue {
		stored := server.Text(overdue, i)
		deadline, _, _ := strings.Cut(stored, " ")
		_, text, _ := strings.Cut(stored, "\n")
		changes, _ := version.Parse(text) // an unknown kind covers its whole tenant
		b.wg.Go(func() {
			for _, c := range changes {
				if err := b.invalidate(b.ctx, c); err != nil {
					return // it falls due again
				}
			}
			if now > number(deadline) {
				b.intents.end(stored, true)
			}
		})
	}
}
