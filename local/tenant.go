package local

import (
	"iter"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"
)

// Tenant is what the tier knows of one tenant. It lives while the tenant has
// entries or is being read; once dropped, nothing that rests on it is valid.
type Tenant[S any] struct {
	Name string
	Ledger
	// State belongs to the user of the tier.
	State S
	Usage Usage
	// Limit, if positive, caps the bytes of the tenant's entries.
	Limit int64

	charged atomic.Int64 // bytes other than entries and stamps; negative once dropped
	used    atomic.Bool  // since the last cull
	full    atomic.Bool  // it met Limit since the last sweep
}

// fits reports whether the tenant may grow by bytes.
func (t *Tenant[S]) fits(bytes int64) bool {
	if t.Limit > 0 && bytes > 0 && t.Usage.Bytes.Load()+bytes > t.Limit {
		t.full.Store(true)
		return false
	}
	return true
}

type tenants[S any] struct {
	byName *xsync.Map[string, *Tenant[S]]

	// Tenants without entries are culled each time slack more have been made.
	slack   int64
	made    atomic.Int64
	culling sync.Mutex
}

func (ts *tenants[S]) init(budget int64) {
	ts.byName = xsync.NewMap[string, *Tenant[S]]()
	ts.slack = max(128, budget/(32<<10))
}

// Known returns the tenant's state, or nil if it has none.
func (t *Tier[S]) Known(name string) *Tenant[S] {
	tenant, _ := t.tenants.byName.Load(name)
	return tenant
}

// Tenant returns the tenant's state for a read. If there is none, init fills
// in a new one and returns the bytes that it holds.
func (t *Tier[S]) Tenant(name string, init func(*Tenant[S]) (int64, error)) (*Tenant[S], error) {
	if tenant := t.Known(name); tenant != nil {
		if !tenant.used.Load() {
			tenant.used.Store(true)
		}
		return tenant, nil
	}
	fresh := &Tenant[S]{Name: strings.Clone(name)}
	fresh.void() // so that its eras differ from those of an earlier state
	fresh.used.Store(true)
	bytes, err := init(fresh)
	if err != nil {
		return nil, err
	}
	tenant, lost := t.tenants.byName.LoadOrStore(fresh.Name, fresh)
	if !lost {
		t.Charge(tenant, bytes)
		t.cull()
	}
	return tenant, nil
}

// Tenants yields the tenants that have state.
func (t *Tier[S]) Tenants() iter.Seq2[string, *Tenant[S]] { return t.tenants.byName.All() }

// Charge takes bytes, which a tenant's State holds, out of the budget until
// the tenant is dropped.
func (t *Tier[S]) Charge(tenant *Tenant[S], bytes int64) {
	for have := tenant.charged.Load(); have >= 0; have = tenant.charged.Load() {
		if tenant.charged.CompareAndSwap(have, have+bytes) {
			t.charge(bytes)
			return
		}
	}
}

// Invalidate voids the tenant's entries that depend on any of deps, in time
// that does not depend on how many there are.
func (t *Tier[S]) Invalidate(tenant *Tenant[S], deps []Dep) {
	if t.stamps.Load() > t.budget/8 {
		t.chargeStamps(tenant.age())
	}
	t.chargeStamps(tenant.stamp(deps))
}

// Void voids all of the tenant's entries.
func (t *Tier[S]) Void(tenant *Tenant[S]) { t.chargeStamps(tenant.void()) }

func (t *Tier[S]) chargeStamps(bytes int64) {
	t.stamps.Add(bytes)
	t.charge(bytes)
}

// cull drops tenants that have no entries and were not read since the last
// cull. Its cost is spread over the tenants made in between.
func (t *Tier[S]) cull() {
	ts := &t.tenants
	if ts.made.Add(1) < ts.slack || !ts.culling.TryLock() {
		return
	}
	defer ts.culling.Unlock()
	ts.made.Store(0)
	for _, tenant := range ts.byName.All() {
		if tenant.Usage.Entries.Load() == 0 && !tenant.used.Swap(false) {
			t.drop(tenant)
		}
	}
}

func (t *Tier[S]) drop(tenant *Tenant[S]) {
	// Dead first: once out of the map it hears of no invalidation.
	t.chargeStamps(tenant.kill())
	t.tenants.byName.Delete(tenant.Name)
	t.charge(-max(0, tenant.charged.Swap(-1)))
}

// TenantCount returns how many tenants have state.
func (t *Tier[S]) TenantCount() int { return t.tenants.byName.Size() }
