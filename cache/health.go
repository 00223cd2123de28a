package cache

import (
	"cmp"
	"slices"
)

// Health is the state of this node's links to Redis. Reads work and keep their
// promises whatever it says; it tells whether they are as fast as they can be.
type Health struct {
	// OK is true if the Cache is open and no backend has a problem.
	OK bool
	// Backends is sorted by name, and empty under SingleProcess.
	Backends []BackendHealth
}

// BackendHealth is the state of one Redis, as this node sees it.
type BackendHealth struct {
	// Name is the client's address and database number.
	Name string
	// Node is this node's id, as the operator's command shows it.
	Node string
	// Leased is true while the node may serve from memory. A node asks for a
	// lease on its first read.
	Leased bool
	// Subscribed is true while the node hears announcements at once.
	Subscribed bool
	// OpenBreakers is how many primaries reads are kept away from.
	OpenBreakers int
	// PendingInvalidations is how many tenants have one that is being retried.
	PendingInvalidations int
	// Problems says in words what is wrong now.
	Problems []string
	// Limitations says what the node cannot detect on this server.
	Limitations []string
}

// Health reports the node's state without using the network.
func (c *Cache) Health() Health {
	h := Health{OK: !c.closed.Load()}
	for _, b := range c.allBackends() {
		report := b.health()
		h.OK, h.Backends = h.OK && len(report.Problems) == 0, append(h.Backends, report)
	}
	slices.SortFunc(h.Backends, func(a, b BackendHealth) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node)) })
	return h
}

func (b *backend) health() BackendHealth {
	bus := b.bus.Health()
	h := BackendHealth{
		Name: b.name, Node: bus.Node, Leased: bus.Leased, Subscribed: bus.Subscribed,
		OpenBreakers: b.store.OpenBreakers(), PendingInvalidations: bus.Pending,
	}
	problem := func(is bool, text string, cause error) {
		if !is {
			return
		}
		if cause != nil {
			text += ": " + cause.Error()
		}
		h.Problems = append(h.Problems, text)
	}
	problem(bus.RenewalError != nil, "the last renewal failed", bus.RenewalError)
	problem(bus.Serving && !bus.Leased, "no lease, so reads skip memory", nil)
	problem(!bus.Subscribed, "no subscription, so invalidations wait longer for this node", bus.SubscriptionError)
	problem(h.OpenBreakers > 0, "a breaker is open, so reads skip Redis", nil)
	problem(bus.Pending > 0, "failed invalidations are being retried", nil)
	if bus.HiddenIdentity || b.store.HidesIdentity() {
		h.Limitations = append(h.Limitations, "the server hides its identity (INFO), so a failover or a restart from a snapshot "+
			"that loses invalidations cannot be detected: entries that they covered may be served until they expire")
	}
	return h
}
