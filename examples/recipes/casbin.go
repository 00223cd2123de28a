package recipes

import (
	"context"

	"github.com/casbin/casbin/v2"
	"github.com/casbin/casbin/v2/model"

	"github.com/tenantcache/tenantcache/cache"
)

// The model needs no domain, since an enforcer only ever sees one tenant's rules.
const rbac = `
[request_definition]
r = sub, obj, act
[policy_definition]
p = sub, obj, act
[role_definition]
g = _, _
[policy_effect]
e = some(where (p.eft == allow))
[matchers]
m = g(r.sub, p.sub) && r.obj == p.obj && r.act == p.act`

// Policy is one tenant's Casbin rules.
type Policy struct {
	Permissions [][]string // p: subject, object, action
	Roles       [][]string // g: subject, role
}

// Request is a question for Casbin, and the key of its answer.
type Request struct{ Subject, Object, Action string }

// PolicyStore is the database of rules.
type PolicyStore interface {
	Policy(context.Context, cache.Tenant) (Policy, error)
	RemoveRole(ctx context.Context, t cache.Tenant, subject, role string) error
}

// Authorizer caches each tenant's policy, and the decisions made from it.
type Authorizer struct {
	decisions *cache.Table[Request, bool]
	cache     *cache.Cache
	store     PolicyStore
}

// NewAuthorizer defines the tables on c.
func NewAuthorizer(c *cache.Cache, store PolicyStore) (*Authorizer, error) {
	policies, err := cache.Define(c, cache.Spec[string, Policy]{
		Name: "CasbinPolicy",
		Load: func(ctx context.Context, t cache.Tenant, _ string) (Policy, error) { return store.Policy(ctx, t) },
	})
	if err != nil {
		return nil, err
	}
	decisions, err := cache.Define(c, cache.Spec[Request, bool]{
		Name: "CasbinDecision",
		Load: func(ctx context.Context, t cache.Tenant, r Request) (bool, error) {
			policy, err := policies.GetOrCreate(ctx, t, "all")
			if err != nil {
				return false, err
			}
			return policy.enforce(r)
		},
	})
	if err != nil {
		return nil, err
	}
	return &Authorizer{decisions, c, store}, nil
}

// Allowed reports whether the tenant's policy permits r.
func (a *Authorizer) Allowed(ctx context.Context, t cache.Tenant, r Request) (bool, error) {
	return a.decisions.GetOrCreate(ctx, t, r)
}

// Revoke returns nil once no node decides by the old policy.
func (a *Authorizer) Revoke(ctx context.Context, t cache.Tenant, subject, role string) error {
	return a.cache.Update(ctx, t, cache.PermissionVersion, func(ctx context.Context) error {
		return a.store.RemoveRole(ctx, t, subject, role)
	})
}

func (p Policy) enforce(r Request) (bool, error) {
	m, err := model.NewModelFromString(rbac)
	if err != nil {
		return false, err
	}
	e, err := casbin.NewEnforcer(m)
	if err != nil {
		return false, err
	}
	if _, err := e.AddPolicies(p.Permissions); err != nil {
		return false, err
	}
	if _, err := e.AddGroupingPolicies(p.Roles); err != nil {
		return false, err
	}
	return e.Enforce(r.Subject, r.Object, r.Action)
}
