package remote

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/internal/server"
)

// Claim is the right to fill one key. An invalidation takes it away.
type Claim struct {
	key, token string
	*grant
	outcome any // the settle script's last argument
	life    time.Duration
}

// A grant is what the claims of one request share.
type grant struct {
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
	j := &job{script: claimScript, keys: append(make([]string, 0, 3+len(slots)), h.keys[:]...)}
	mode := ""
	if tb.Tagged {
		mode, j.keys = "t", append(j.keys, t.root.Tags())
	}
	if keep {
		mode += "k"
	}
	first := len(j.keys)
	j.keys = t.appendKeys(j.keys, tb, h, slots)
	// By the nonce, a request that go-redis sent twice knows its own claim.
	nonce := hex.EncodeToString(binary.LittleEndian.AppendUint64(nil, rand.Uint64()))
	j.args = append(make([]any, 0, 5+len(slots)), string(h.wide), string(h.named), t.store.cfg.Lease.Milliseconds(), mode, nonce)
	for _, s := range slots {
		j.args = append(j.args, s.head)
	}
	if err := t.do(ctx, j, len(j.keys)); err != nil || len(j.reply) == 0 {
		return false, err
	}

	g := &grant{
		fingerprint: tb.Fingerprint, wide: h.wideNumber,
		tagSet: server.Number(j.reply, 1), tagClock: server.Number(j.reply, 2),
		grantedAt: mono.Now(), redisAt: server.Number(j.reply, 0),
	}
	for i, s := range slots {
		claim, entry := split(server.Text(j.reply, 3+i))
		s.see(tb, h, entry)
		switch {
		case claim == "":
		case claimNonce(claim) == nonce:
			s.Claim = &Claim{key: j.keys[first+i], token: claim[:tokenBytes], grant: g, outcome: "release"}
		default:
			s.Busy, s.Doomed = true, claimTagClock(claim) != server.Text(j.reply, 2)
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

func (t *Tenant) settle(ctx context.Context, claims []*Claim, how func(*Claim) (any, time.Duration)) error {
	const bytesPerWeight = 2048
	for len(claims) > 0 {
		j, weight := &job{script: settleScript}, 0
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
