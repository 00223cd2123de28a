package remote

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/internal/server"
)

// Claim is the right to fill one key. An invalidation takes it away.
type Claim struct {
	key, token string
	outcome    any // the settle script's last argument
	life       time.Duration

	fingerprint, wide uint64
	tagSet, tagClock  int64
	// Redis's clock read redisAt no later than this node's read grantedAt.
	grantedAt mono.Time
	redisAt   int64
}

// Claim tries to claim each slot's key. It replaces an entry only if that is
// the one the slot last saw; with keep, that entry stays readable meanwhile.
// Either way the slots then show what Redis holds. After an error only their
// Claims may be used.
func (t *Tenant) Claim(ctx context.Context, tb *Table, slots []*Slot, keep bool) error {
	for part := range slices.Chunk(slots, chunk) {
		err := t.withHint(ctx, tb.Version, func(h *hint) (bool, error) { return t.claim(ctx, tb, h, part, keep) })
		if err == nil {
			err = t.checkTags(ctx, tb, part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Tenant) claim(ctx context.Context, tb *Table, h *hint, slots []*Slot, keep bool) (bool, error) {
	j := &job{script: claimScript, lead: &h.claim, keys: t.appendKeys(make([]string, 0, len(slots)), tb, h, slots)}
	if tb.Tagged {
		j.lead = &lead{keys: append(slices.Clip(h.claim.keys), t.root.Tags()), args: h.claim.args}
	}
	j.args = make([]any, len(slots))
	for i, s := range slots {
		if j.args[i] = s.head; keep && s.head != "" {
			j.args[i] = s.head + "k"
		}
	}
	if err := t.do(ctx, j, 3+len(slots)); err != nil || len(j.reply) == 0 {
		return false, err
	}

	now, tagSet, tagClock := mono.Now(), server.Number(j.shared, 0), server.Number(j.shared, 1)
	for i, s := range slots {
		claim, entry := split(server.Text(j.reply, i))
		s.see(tb, h, entry)
		switch {
		case claim == "":
		case claimNonce(claim) == j.nonce: // also if go-redis sent the request twice
			s.Claim = &Claim{
				key: j.keys[i], token: claim[:tokenBytes], outcome: "release",
				fingerprint: tb.Fingerprint, wide: h.wideNumber, tagSet: tagSet, tagClock: tagClock,
				grantedAt: now, redisAt: claimMinted(claim),
			}
		default:
			s.Busy, s.Doomed = true, claimTagClock(claim) != tagClock
		}
	}
	return true, nil
}

// Fill makes Settle store e. Without Fill or Delete, Settle gives the claim up
// and leaves any entry behind it.
func (c *Claim) Fill(e Entry) {
	redis := func(t mono.Time) int64 { return c.redisAt + (t - c.grantedAt).Microseconds() }
	stored := Stored{
		Fingerprint: c.fingerprint, Wide: c.wide, TagSet: c.tagSet, TagClock: c.tagClock,
		Loaded: redis(e.Loaded), Expires: redis(e.Expires), Discard: redis(e.Discard),
		Tags: e.Tags, Absent: e.Absent, Value: e.Value,
	}
	c.outcome, c.life = stored.Encode(), e.Discard-e.Loaded
}

// Delete makes Settle remove the claim and any entry behind it.
func (c *Claim) Delete() { c.outcome = "delete" }

// Hold keeps claims alive until ctx ends or the returned function is called.
func (t *Tenant) Hold(ctx context.Context, claims []*Claim) (stop func()) {
	lease := t.store.cfg.Lease
	var mu sync.Mutex // held to use timer; nil once stopped
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(lease/4, func() {
		// A claim that lapses costs a second load, no more.
		_ = t.settle(ctx, claims, func(*Claim) (any, time.Duration) { return "extend", lease })
		mu.Lock()
		defer mu.Unlock()
		if timer != nil && ctx.Err() == nil {
			timer.Reset(lease / 4)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

// Settle ends claims. One that was taken away meanwhile stores nothing. It
// waits for Redis no longer than patience; the requests go out all the same.
func (t *Tenant) Settle(claims []*Claim, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return t.settle(ctx, claims, func(c *Claim) (any, time.Duration) { return c.outcome, c.life })
}

// All settling jobs of a round trip can be one.
var settling lead

func (t *Tenant) settle(ctx context.Context, claims []*Claim, how func(*Claim) (any, time.Duration)) error {
	const bytesPerWeight = 2048
	for len(claims) > 0 {
		j, weight := &job{script: settleScript, lead: &settling, args: make([]any, 0, 3*min(len(claims), chunk))}, 0
		for ; len(claims) > 0 && weight < chunk*4; claims = claims[1:] {
			c := claims[0]
			outcome, life := how(c)
			entry, _ := outcome.([]byte)
			weight += 4 + len(entry)/bytesPerWeight
			j.keys = append(j.keys, c.key)
			j.args = append(j.args, c.token, max(1, life.Milliseconds()), outcome)
		}
		if err := t.do(ctx, j, weight); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}
