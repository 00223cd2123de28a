// Package recipes holds the code that docs/recipes.md quotes: tenantcache with
// database/sql, GORM, chi and Casbin. Each file stands alone, to be copied.
package recipes
