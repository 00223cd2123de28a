package reuse_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/internal/reuse"
)

func TestRateIsNearTheTrueOneForAnyWorkingSet(t *testing.T) {
	t.Parallel()
	for _, keys := range []int{1, 100, 5_000, 50_000} {
		for _, share := range []float64{0, 0.1, 0.5, 1} {
			random := rand.New(rand.NewPCG(1, uint64(keys)))
			set := make([]uint64, keys)
			for i := range set {
				set[i] = random.Uint64()
			}
			e := reuse.New(1000)
			for range 5000 + 5*keys {
				hash := random.Uint64()
				if random.Float64() < share {
					hash = set[random.IntN(keys)]
				}
				e.Note(hash, 0, time.Hour)
			}
			// What matters is on which side of a fifth it falls.
			if got := e.Rate(); math.Abs(got-share) > 0.4 || got < 0.2 != (share < 0.2) {
				t.Errorf("%d keys making up %v of the stream: %.2f", keys, share, got)
			}
		}
	}
}

func TestAKeyThatWouldHaveExpiredIsNoRepeat(t *testing.T) {
	t.Parallel()
	e := reuse.New(1000)
	if e.Note(1<<40, 0, time.Minute) || !e.Note(1<<40, time.Minute, time.Minute) || e.Note(1<<40, 2*time.Minute, time.Minute) {
		t.Error("want a repeat only within the TTL")
	}
}
