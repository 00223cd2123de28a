package cache

import "context"

// Tenant names one customer of the application. Any text of 1 to
// MaxTenantBytes bytes will do; ids are compared byte for byte.
type Tenant string

// MainTenant is for single-tenant programs and for data common to all tenants.
const MainTenant Tenant = "main"

// Validate returns ErrNoTenant or ErrTooLarge if t cannot name a tenant.
func (t Tenant) Validate() error {
	if t == "" {
		return ErrNoTenant
	}
	return within("tenant id", len(t), MaxTenantBytes, "bytes")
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
