package tenantcache_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/internal/fixture"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

const controlChannel = controlKey + ":0"

// warmTwo puts user 100 of acme and of quiet in a node's memory.
func (s *site) warmTwo(n *fixture.Node) {
	s.t.Helper()
	s.db.Set("quiet", 100, "admin")
	n.Warm("acme", 100, "admin")
	n.Warm("quiet", 100, "admin")
}

func TestAnAnnouncementLostWithItsSubscription(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	writer := s.node()
	reader, link := s.linked(fixture.Config)
	reader.Warm("acme", 100, "admin")
	link.Subscribers().Cut()
	redistest.Eventually(t, func() bool { return !backendHealth(reader).Subscribed })

	s.db.Set("acme", 100, "viewer")
	bump(t, writer, "acme")
	link.Heal()
	waitHealthy(t, reader)
	reader.Warm("acme", 100, "viewer")
}

func TestASilentSubscriptionIsReplaced(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	reader, link := s.linked(hastyConfig)
	reader.Warm("acme", 100, "admin")
	before := link.Subscribers().Counts().Conns
	link.Subscribers().Strand()

	s.db.Set("acme", 100, "viewer")
	writer := s.node()
	bump(t, writer, "acme")
	reader.Want("acme", 100, "viewer")

	redistest.Eventually(t, func() bool { return link.Subscribers().Counts().Conns > before && backendHealth(reader).Subscribed })
	heard := link.Subscribers().Counts().ReplyBytes
	redistest.Eventually(t, func() bool { return link.Subscribers().Counts().ReplyBytes > heard })
}

// Not parallel: each byte would wait its turn behind the other tests.
func TestAnnouncementsThatArriveAByteAtATime(t *testing.T) {
	const writers, bumpsEach = 250, 4
	s := newSite(t)
	s.db.Set("t", 100, "admin")
	short := func(spec *fixture.Spec) { spec.Version = "V" } // every byte takes time
	writer := s.node(short)
	reader, link := s.linked(steadyConfig, short)
	reader.Warm("t", 100, "admin")
	link.Subscribers().Trickle()
	ctx := within(t, longLease/2) // so that only acknowledgements end the waits

	done := make(chan error, writers)
	for range writers {
		go func() {
			var err error
			for i := 0; i < bumpsEach && err == nil; i++ {
				err = writer.Bump(ctx, "t", "V")
			}
			done <- err
		}()
	}
	for range writers {
		fixture.Must(t, <-done)
	}
	wantFrom(t, reader, "t", 100, "admin", cache.FromLoader)
	s.db.Set("t", 100, "viewer")
	fixture.Must(t, writer.Bump(ctx, "t", "V"))
	reader.Warm("t", 100, "viewer")
	wantEqual(t, link.Subscribers().Counts().Conns, 1)
}

func TestAnnouncementsThatArriveTwiceAndReversed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	writer := s.node()
	reader, link := s.linked(steadyConfig)
	s.warmTwo(reader)
	tap := s.rdb.Subscribe(t.Context(), controlChannel)
	defer tap.Close()
	fixture.Must(t, errOf(tap.Receive(t.Context())))

	link.Subscribers().Silence()
	s.db.Set("acme", 100, "viewer")
	var missed []string
	var bumps []*future[bool]
	for _, tenant := range []cache.Tenant{"acme", "b", "c"} {
		bumps = append(bumps, begin(t, func() (bool, error) { return true, writer.Bump(t.Context(), tenant, cache.PermissionVersion) }))
		message, err := tap.ReceiveMessage(promptly(t))
		fixture.Must(t, err)
		missed = append(missed, message.Payload)
	}
	link.Heal()
	repeat := func() {
		for _, message := range slices.Backward(missed) {
			fixture.Must(t, s.rdb.Publish(t.Context(), controlChannel, message).Err())
		}
	}
	repeat()
	for _, b := range bumps {
		b.get()
	}
	reader.Warm("acme", 100, "viewer")

	repeat()
	fixture.Must(t, s.rdb.Publish(t.Context(), controlChannel, "no announcement").Err())
	bump(t, writer, "d") // which the reader hears after all those
	wantFrom(t, reader, "acme", 100, "viewer", cache.FromMemory)
	wantFrom(t, reader, "quiet", 100, "admin", cache.FromMemory)
}

func TestAnUnknownKindOfAnnouncementDropsEverything(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	writer, reader := s.node(), s.node()
	s.warmTwo(reader)

	// What a later release might announce.
	ctx := t.Context()
	record := s.rdb.HGetAll(ctx, controlKey).Val()
	previous, err := strconv.ParseInt(record["position"], 10, 64)
	fixture.Must(t, err)
	message := fmt.Sprintf("%s %d %d NEWER\npattern acme User*\n", record["epoch"], previous, previous+1)
	fixture.Must(t, errOf(s.rdb.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.HSet(ctx, controlKey, "position", previous+1)
		tx.XAdd(ctx, &redis.XAddArgs{Stream: controlKey + ":log", ID: fmt.Sprint(previous+1, "-0"), Values: []string{"m", message}})
		return tx.Publish(ctx, controlChannel, message).Err()
	})))
	bump(t, writer, "other") // which the reader hears after it
	wantFrom(t, reader, "acme", 100, "admin", cache.FromRedis)
	wantFrom(t, reader, "quiet", 100, "admin", cache.FromRedis)
}

func TestANodeBackFromAnOutage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lose  []string
		quiet cache.Source
	}{
		"keeps what the log leaves alone": {nil, cache.FromMemory},
		"drops all if the log has a gap":  {[]string{controlKey + ":log"}, cache.FromRedis},
		"drops all in a new epoch":        {[]string{controlKey}, cache.FromRedis},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			config := func(rdb redis.UniversalClient) cache.Config {
				cfg := fixture.Config(rdb)
				cfg.Lease = 2 * time.Second
				return cfg
			}
			writer := s.start(config(s.server.Client()))
			reader, link := s.linked(config)
			s.warmTwo(reader)
			link.Cut()
			s.db.Set("acme", 100, "viewer")
			bump(t, writer, "acme")
			wantEqual(t, backendHealth(reader).Leased, false)
			for _, key := range c.lose {
				wantEqual(t, s.rdb.Del(t.Context(), key).Val(), 1)
			}
			bump(t, writer, "other")

			link.Heal()
			waitHealthy(t, reader)
			reader.Want("acme", 100, "viewer")
			wantFrom(t, reader, "quiet", 100, "admin", c.quiet)
		})
	}
}

func TestAProcessThatOnlyInvalidatesHoldsNoLease(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	job, link := s.linked(steadyConfig)
	bump(t, job, "acme")
	fixture.Must(t, job.Update(promptly(t), "acme", cache.PermissionVersion, s.commit("viewer")))
	wantEqual(t, backendHealth(job).Leased, false)
	link.Silence()
	bump(t, s.node(), "acme")
}

func TestAForgottenLeaseIsWaitedOutEvenIfItIsLonger(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	reader, link := s.linked(steadyConfig)
	reader.Warm("acme", 100, "admin")
	writer := s.start(fixture.Config(s.server.Client()))
	link.Silence()
	fixture.Must(t, s.rdb.FlushAll(t.Context()).Err())
	wantErr(t, writer.Bump(within(t, 4*fixture.Lease), "acme", cache.PermissionVersion), context.DeadlineExceeded)
	s.server.Kill() // or the writer's Close would wait too
}
