package redistest_test

import (
	"errors"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/internal/redistest"
)

func proxied(t *testing.T) (p *redistest.Proxy, direct *redis.Client) {
	t.Parallel()
	s := redistest.Start(t)
	return redistest.NewProxy(t, s.Addr), s.Client()
}

func TestCutAndSilence(t *testing.T) {
	p, direct := proxied(t)
	for want, fault := range map[error]func(){syscall.ECONNREFUSED: p.Cut, os.ErrDeadlineExceeded: p.Silence} {
		fault()
		if err := p.Client(impatient).Incr(t.Context(), "n").Err(); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		p.Heal()
		ok(t, p.Client().Ping(t.Context()))
	}
	if direct.Exists(t.Context(), "n").Val() != 0 {
		t.Error("a request got through")
	}
}

func TestSilentSubscriberLosesMessages(t *testing.T) {
	p, _ := proxied(t)
	rdb := p.Client()
	sub := rdb.Subscribe(t.Context(), "news")
	if _, err := sub.Receive(t.Context()); err != nil {
		t.Fatal(err)
	}
	subscribers := p.Subscribers()
	before := subscribers.Counts()
	subscribers.Silence()
	ok(t, rdb.Publish(t.Context(), "news", "lost"))
	redistest.Eventually(t, func() bool { return subscribers.Counts().ReplyBytes > before.ReplyBytes })
	p.Heal()
	p.Trickle()
	ok(t, rdb.Publish(t.Context(), "news", "heard"))
	if m, err := sub.ReceiveMessage(t.Context()); err != nil || m.Payload != "heard" {
		t.Fatal(m, err)
	}
	subscribers.Cut()
	if before.Open != 1 || subscribers.Counts().Open != 0 || p.Counts().Open == 0 {
		t.Errorf("subscribers went from %+v to %+v, of %+v", before, subscribers.Counts(), p.Counts())
	}
}

func TestStrandSparesNewConnections(t *testing.T) {
	p, _ := proxied(t)
	rdb := p.Client(impatient)
	redistest.Eventually(t, func() bool { return rdb.Ping(t.Context()).Err() == nil })
	p.Strand()
	if rdb.Ping(t.Context()).Err() == nil {
		t.Error("a stranded connection works")
	}
	ok(t, p.Client().Ping(t.Context()))
}

func TestHold(t *testing.T) {
	p, direct := proxied(t)
	rdb := p.Client()
	ok(t, rdb.Ping(t.Context()))
	p.Hold()
	reply := make(chan *redis.IntCmd, 1)
	go func() { reply <- rdb.Incr(t.Context(), "n") }()
	holds(t, direct, "n", "1")
	if len(reply) > 0 {
		t.Fatal("the reply was not held")
	}
	p.Release()
	ok(t, <-reply)
}

func TestLostReplyRunsTwice(t *testing.T) {
	p, _ := proxied(t)
	lost := p.LoseReply("INCR")
	if n := p.Client().Incr(t.Context(), "n"); n.Val() != 2 {
		t.Fatal(n)
	}
	<-lost
}

func TestLateRequestRunsLast(t *testing.T) {
	p, _ := proxied(t)
	rdb := p.Client()
	deliver := p.LateRequest("first")
	ok(t, rdb.Set(t.Context(), "k", "first", 0))
	ok(t, rdb.Set(t.Context(), "k", "second", 0))
	deliver()
	if got := rdb.Get(t.Context(), "k"); got.Val() != "first" {
		t.Fatal(got)
	}
}

func TestDelayIsEachWay(t *testing.T) {
	p, _ := proxied(t)
	rdb := p.Client()
	ok(t, rdb.Ping(t.Context()))
	p.Delay(20 * time.Millisecond)
	began := time.Now()
	ok(t, rdb.Ping(t.Context()))
	if took := time.Since(began); took < 40*time.Millisecond {
		t.Fatalf("a round trip took %v", took)
	}
}

func BenchmarkDelay(b *testing.B) {
	for _, delay := range []time.Duration{0, 500 * time.Microsecond} {
		b.Run(delay.String(), func(b *testing.B) {
			p := redistest.NewProxy(b, redistest.Start(b).Addr)
			p.Delay(delay)
			rdb := p.Client()
			for b.Loop() {
				if err := rdb.Ping(b.Context()).Err(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
