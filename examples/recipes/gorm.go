package recipes

import (
	"context"
	"errors"

	"gorm.io/gorm"

	"github.com/tenantcache/tenantcache/cache"
)

// Account is a GORM model, cached as it is.
type Account struct {
	gorm.Model
	Tenant cache.Tenant `gorm:"index"`
	Name   string
	Grants []Grant
}

// Grant is one permission of an Account.
type Grant struct {
	gorm.Model
	AccountID  uint
	Permission string
}

// Accounts caches accounts with their grants.
type Accounts struct {
	ByID  *cache.Table[uint, Account]
	cache *cache.Cache
	db    *gorm.DB
}

// NewAccounts defines the table on c.
func NewAccounts(c *cache.Cache, db *gorm.DB) (*Accounts, error) {
	byID, err := cache.Define(c, cache.Spec[uint, Account]{
		Name: "Account",
		Load: func(ctx context.Context, t cache.Tenant, id uint) (a Account, err error) {
			err = db.WithContext(ctx).Preload("Grants").Take(&a, "tenant = ? AND id = ?", t, id).Error
			if errors.Is(err, gorm.ErrRecordNotFound) {
				return a, cache.ErrNotFound
			}
			return a, err
		},
	})
	if err != nil {
		return nil, err
	}
	return &Accounts{byID, c, db}, nil
}

// Delete removes an account and its grants.
func (a *Accounts) Delete(ctx context.Context, t cache.Tenant, id uint) error {
	return a.cache.Update(ctx, t, a.ByID.Keys(id), func(ctx context.Context) error {
		return a.db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
			var account Account
			if err := tx.Take(&account, "tenant = ? AND id = ?", t, id).Error; err != nil {
				return err
			}
			return tx.Select("Grants").Delete(&account).Error
		})
	})
}
