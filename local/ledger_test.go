package local_test

import (
	"math/rand/v2"
	"testing"

	"github.com/tenantcache/tenantcache/local"
)

// The ledger forgets old stamps. Against a model that forgets nothing, it must
// never call valid what is not, nor void what has been checked lately.
func TestLedgerAgainstAModel(t *testing.T) {
	t.Parallel()
	tier := local.New[struct{}](8 << 20)
	defer tier.Close()
	tenant, _ := tier.Tenant("acme", func(*local.Tenant[struct{}]) (int64, error) { return 0, nil })

	type tracked struct {
		basis     *local.Basis
		checkedAt int
	}
	const deps, lately = 30_000, 2000
	random := rand.New(rand.NewPCG(1, 2))
	dep := func() local.Dep { return local.Dep(random.IntN(deps)) }
	stampedAt := make(map[local.Dep]int)
	entries := make([]tracked, 2000)
	var valid, void, forgotten int
	for step := 1; step < 100_000; step++ {
		d := dep()
		tier.Invalidate(tenant, []local.Dep{d})
		stampedAt[d] = step

		e := &entries[random.IntN(len(entries))]
		if b := e.basis; b != nil {
			want := max(stampedAt[b.Version], stampedAt[b.Key], stampedAt[b.Tags[0]]) <= e.checkedAt
			switch got := tenant.Valid(b); {
			case got && !want:
				t.Fatalf("step %d: valid after its invalidation", step)
			case !got && want && step-e.checkedAt < lately:
				t.Fatalf("step %d: void for no reason", step)
			case got:
				valid++
				e.checkedAt = step
				continue
			case want:
				forgotten++
			default:
				void++
			}
		}
		*e = tracked{&local.Basis{Version: dep(), Key: dep(), Tags: []local.Dep{dep()}}, step}
		e.basis.Since(tenant.Now())
	}
	if valid == 0 || void == 0 || forgotten == 0 {
		t.Errorf("not every case came up: %d valid, %d void, %d forgotten", valid, void, forgotten)
	}
	if tier.Bytes() > 2<<20 {
		t.Errorf("stamps hold %d bytes", tier.Bytes())
	}
}
