package recipes

import (
	"context"
	"database/sql"
	"errors"

	"github.com/tenantcache/tenantcache/cache"
)

// Members caches the role of each user, from members(tenant, id, role).
type Members struct {
	Roles *cache.Table[int64, string]
	cache *cache.Cache
	db    *sql.DB
}

// NewMembers defines the table on c.
func NewMembers(c *cache.Cache, db *sql.DB) (*Members, error) {
	roles, err := cache.Define(c, cache.Spec[int64, string]{
		Name: "MemberRole",
		Load: func(ctx context.Context, t cache.Tenant, id int64) (role string, err error) {
			err = db.QueryRowContext(ctx, `SELECT role FROM members WHERE tenant = ? AND id = ?`, t, id).Scan(&role)
			if errors.Is(err, sql.ErrNoRows) {
				return "", cache.ErrNotFound
			}
			return role, err
		},
	})
	if err != nil {
		return nil, err
	}
	return &Members{roles, c, db}, nil
}

// HandOver makes another member the owner. It gives sql.ErrNoRows if from is
// not the owner, or to is not a member.
func (m *Members) HandOver(ctx context.Context, t cache.Tenant, from, to int64) error {
	return m.cache.Update(ctx, t, m.Roles.Keys(from, to), func(ctx context.Context) error {
		tx, err := m.db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // does nothing after Commit

		const demote = `UPDATE members SET role = 'member' WHERE tenant = ? AND id = ? AND role = 'owner' RETURNING id`
		if err := tx.QueryRowContext(ctx, demote, t, from).Scan(new(int64)); err != nil {
			return err
		}
		const promote = `UPDATE members SET role = 'owner' WHERE tenant = ? AND id = ? RETURNING id`
		if err := tx.QueryRowContext(ctx, promote, t, to).Scan(new(int64)); err != nil {
			return err
		}
		return tx.Commit()
	})
}
