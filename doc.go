// Package tenantcache holds only the tests of the library's promises. The API
// is in package [github.com/tenantcache/tenantcache/cache].
package tenantcache
