package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/tenantredis"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// savers is two nodes' chats, which save only when the test says so.
type savers struct {
	t            *testing.T
	store        *store
	a, b         *chat
	linkOfA      link
	acme, globex context.Context
}

func startSavers(t *testing.T) *savers {
	db, err := openStore(t.Context(), t.TempDir())
	fixture.Must(t, err)
	t.Cleanup(func() { db.db.Close() })
	s := &savers{t: t, store: db, acme: cache.WithTenant(t.Context(), "acme"), globex: cache.WithTenant(t.Context(), "globex")}
	server := redistest.Start(t)
	connect := func(l *link) *chat {
		rdb := l.client(redis.Options{Addr: server.Addr})
		t.Cleanup(func() { rdb.Close() })
		fixture.Must(t, tenantredis.Scope(t.Context(), rdb, tenantredis.Config{}))
		return &chat{rdb: rdb, lockTTL: time.Minute, save: db.saveMessages}
	}
	s.a, s.b = connect(&s.linkOfA), connect(new(link))
	return s
}

func (s *savers) send(ctx context.Context, text string) {
	s.t.Helper()
	_, err := s.b.send(ctx, 100, text)
	fixture.Must(s.t, err)
}

func (s *savers) wantSaved(tenant cache.Tenant, want string) {
	s.t.Helper()
	messages, err := s.store.messages(s.t.Context(), tenant)
	fixture.Must(s.t, err)
	var texts []string
	for _, m := range messages {
		texts = append(texts, m.Text)
	}
	if got := strings.Join(texts, " "); got != want {
		s.t.Fatalf("%s has %q saved, want %q", tenant, got, want)
	}
}

// drain has b save until acme's queue is empty.
func (s *savers) drain() {
	redistest.Eventually(s.t, func() bool {
		fixture.Must(s.t, s.b.flush(s.acme))
		n, err := s.b.queued(s.acme)
		return err == nil && n == 0
	})
}

func TestMessageThatArrivesMidSave(t *testing.T) {
	t.Parallel()
	s := startSavers(t)
	s.send(s.acme, "yes")
	s.a.save = func(ctx context.Context, tenant cache.Tenant, messages []message) error {
		s.send(s.acme, "yes")
		s.send(s.globex, "other")
		fixture.Must(t, errors.Join(s.b.flush(s.acme), s.b.flush(s.globex)))
		s.wantSaved("acme", "")        // a holds acme's lock,
		s.wantSaved("globex", "other") // and only acme's
		return s.store.saveMessages(ctx, tenant, messages)
	}
	fixture.Must(t, s.a.flush(s.acme))
	s.wantSaved("acme", "yes")
	s.drain()
	s.wantSaved("acme", "yes yes")
}

func TestSaverThatDies(t *testing.T) {
	t.Parallel()
	for name, commits := range map[string]bool{"before its commit": false, "after its commit": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startSavers(t)
			s.send(s.acme, "one")
			s.send(s.acme, "two")
			s.a.lockTTL = 500 * time.Millisecond
			s.a.save = func(ctx context.Context, tenant cache.Tenant, messages []message) error {
				s.linkOfA.cut.Store(true) // so its lock stays, too
				if !commits {
					return errCut
				}
				return s.store.saveMessages(ctx, tenant, messages)
			}
			if err := s.a.flush(s.acme); !errors.Is(err, errCut) {
				t.Fatalf("the saver ended with %v", err)
			}
			s.send(s.acme, "three")
			s.drain()
			s.wantSaved("acme", "one two three")
		})
	}
}

func TestSaverThatOutlivesItsLock(t *testing.T) {
	t.Parallel()
	s := startSavers(t)
	s.send(s.acme, "one")
	s.a.lockTTL = 500 * time.Millisecond
	s.a.save = func(ctx context.Context, tenant cache.Tenant, messages []message) error {
		s.drain()
		s.send(s.acme, "two")
		return s.store.saveMessages(ctx, tenant, messages)
	}
	fixture.Must(t, s.a.flush(s.acme))
	s.drain()
	s.wantSaved("acme", "one two")
}
