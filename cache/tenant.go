package cache

import (
	"context"
	"errors"
	"fmt"
)

// Tenant names one customer of the application. Any text of 1 to
// MaxTenantBytes bytes will do; ids are compared byte for byte.
type Tenant string

// MainTenant is for single-tenant programs and for data common to all tenants.
const MainTenant Tenant = "main"

// MaxTenantBytes is the length limit of a tenant id.
const MaxTenantBytes = 1024

var (
	// ErrNoTenant means that a call named no tenant. There is no default one.
	ErrNoTenant = errors.New("tenantcache: no tenant")
	// ErrTooLarge means that a tenant id, key, tag or batch is past its limit.
	ErrTooLarge = errors.New("tenantcache: too large")
)

// Validate returns ErrNoTenant or ErrTooLarge if t cannot name a tenant.
func (t Tenant) Validate() error {
	if t == "" {
		return ErrNoTenant
	}
	return within("tenant id", len(t), MaxTenantBytes, "bytes")
}

func within(what string, n, limit int, unit string) error {
	if n > limit {
		return fmt.Errorf("%w: %s of %d %s, the limit is %d", ErrTooLarge, what, n, unit, limit)
	}
	return nil
}

type tenantKey struct{}

// WithTenant returns a context that carries t through a request.
func WithTenant(ctx context.Context, t Tenant) context.Context {
	return context.WithValue(ctx, tenantKey{}, t)
}

// TenantFrom returns the tenant that ctx carries, or "" if there is none.
// Every cache call answers "" with ErrNoTenant, so the result can be passed
// on unchecked.
func TenantFrom(ctx context.Context) Tenant {
	t, _ := ctx.Value(tenantKey{}).(Tenant)
	return t
}
