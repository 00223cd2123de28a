// Package cache is a two-tier cache for multi-tenant backends: memory, then
// Redis, then the application's loader.
//
// It is made for data that decides access. Once an invalidation has returned
// nil, no read that starts later, on any node, gets an entry that it covers.
// Tenants never share a key or a load, trouble with Redis never fails a read,
// and no caller can change a value for another.
//
// Make one [Cache] for the process with [New], and one [Table] for each kind
// of value with [Define]. Read with [Table.GetOrCreate]. Wrap writes in
// [Cache.Update], or follow them with [Cache.Bump], [Table.Invalidate] or
// [Cache.InvalidateTags]. There is no Set: of two racing writers the older
// could win. Everything here is safe for concurrent use.
package cache
