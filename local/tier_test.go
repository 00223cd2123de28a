package local_test

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenantcache/tenantcache/internal/mono"
	"github.com/tenantcache/tenantcache/internal/redistest"
	"github.com/tenantcache/tenantcache/local"
)

// filler returns a tier, and a way to put an entry of 100 bytes under a new hash.
func filler(t *testing.T, budget int64) (tier *local.Tier[struct{}], put func() uint64) {
	tier = local.New[struct{}](budget)
	t.Cleanup(tier.Close)
	tenant, _ := tier.Tenant("acme", func(*local.Tenant[struct{}]) (int64, error) { return 0, nil })
	random, table := rand.New(rand.NewPCG(1, 2)), new(local.Usage)
	return tier, func() uint64 {
		hash, e := random.Uint64(), &local.Entry[struct{}]{Tenant: tenant, Table: table, Discard: mono.Now() + time.Hour}
		e.Since(tenant.Now())
		tier.Put(hash, e, 100)
		return hash
	}
}

func TestNoEntryIsMissedWhileTheIndexGrows(t *testing.T) {
	t.Parallel()
	tier, put := filler(t, 1<<30)
	hashes := make([]uint64, 80_000)
	var stored atomic.Int64
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for n := int64(0); n < int64(len(hashes)); n = stored.Load() {
				if n > 0 && tier.Find(hashes[rand.Int64N(n)]) == nil {
					t.Errorf("one of %d entries was not found", n)
					return
				}
			}
		})
	}
	for i := range hashes {
		hashes[i] = put()
		stored.Add(1)
	}
	readers.Wait()
}

// ristretto starts when memory is half full, and must learn of what came before.
func TestTheFirstEntriesCountTowardsTheBudget(t *testing.T) {
	t.Parallel()
	const budget = 2 << 20
	tier, put := filler(t, budget)
	for range 30_000 {
		put()
	}
	redistest.Eventually(t, func() bool { return tier.Bytes() <= budget })
	if tier.Bytes() < budget*3/4 {
		t.Errorf("only %d of %d bytes are in use", tier.Bytes(), budget)
	}
}
