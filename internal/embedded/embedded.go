// Package embedded runs a Redis stand-in inside the process, for package
// cachetest and the demo.
package embedded

import (
	"github.com/alicebob/miniredis/v2"

	"github.com/tenantcache/tenantcache/remote"
)

// Server is a miniredis on loopback whose keys expire in real time.
type Server struct{ *miniredis.Miniredis }

// Start returns a new, empty server. The caller closes it.
func Start() (*Server, error) {
	m, err := miniredis.Run()
	if err != nil {
		return nil, err
	}
	m.ClockTTL(true)
	return &Server{m}, nil
}

// Settle spares the first invalidation under prefix its wait. Call it after
// cache.New, which makes the control record.
//
// A new record may have replaced one that held leases, so invalidations wait
// until it is a lease old. This server has lost no record, so its first can be
// backdated. That would be wrong on any server that was running before.
func (s *Server) Settle(prefix string) {
	s.HSet(remote.Keyspace(prefix).Control(), "born", "0")
}
