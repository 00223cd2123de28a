package chaos_test

import (
	"syscall"
	"time"

	"github.com/tenantcache/tenantcache/internal/redistest"
)

// nodeFaults are aimed at one node or its links. Each undoes itself.
var nodeFaults = map[string]func(lane, *member){
	"cut":     func(l lane, m *member) { m.links(l).Cut(); l.hold() },
	"silence": func(l lane, m *member) { m.links(l).Silence(); l.hold(); m.proxy.Heal(); m.dropStranded(l) },
	"strand":  func(l lane, m *member) { m.links(l).Strand(); m.dropStranded(l) },
	"delay": func(l lane, m *member) {
		m.links(l).Delay(l.pace.RedisTimeout / oneOf[time.Duration](l, 30, 5, 2, 1))
		l.hold()
	},
	"hold-replies":  func(l lane, m *member) { m.links(l).Hold(); l.hold() },
	"hold-requests": func(l lane, m *member) { m.links(l).HoldRequests(); l.hold() },

	"cut-subscription":     func(l lane, m *member) { m.proxy.Subscribers().Cut(); l.hold() },
	"silence-subscription": func(l lane, m *member) { m.proxy.Subscribers().Silence(); l.hold() },
	"delay-subscription":   func(l lane, m *member) { m.proxy.Subscribers().Delay(oneOf(l, lease/20, lease/2)); l.hold() },

	"lose-replies": func(l lane, m *member) {
		for range 8 {
			m.proxy.LoseReply(oneOf(l, requests...))
			l.sleep(0, lease/5)
		}
	},
	"late-requests": func(l lane, m *member) {
		for range 3 {
			deliver := m.proxy.LateRequest(oneOf(l, requests...))
			l.sleep(0, lease/2)
			deliver()
		}
	},
	// A node's very first renewal arrives when it has long been serving, and
	// only its lease protects it.
	"late-start": func(l lane, m *member) {
		m.kill()
		deliver := m.proxy.LateRequest(controlRequest)
		m.start()
		l.sleep(lease, 2*lease)
		m.proxy.Subscribers().Silence()
		deliver()
		l.sleep(lease/2, lease/2)
	},

	"stop": func(l lane, m *member) {
		must(l.t, m.process.Signal(syscall.SIGSTOP))
		l.hold()
		must(l.t, m.process.Signal(syscall.SIGCONT))
	},
	"kill": func(l lane, m *member) { m.kill(); l.sleep(0, lease); m.start() },
	"close": func(l lane, m *member) {
		m.mayLeave.Store(true)
		must(l.t, m.input.Close())
		m.awaitExit()
		m.start()
	},
}

const controlRequest = "{control}:intents"

// requests are texts by which to catch any script, a lease's, or a tenant's.
var requests = []string{"evalsha", controlRequest, "{control}:log", "@version"}

func (m *member) suffer(l lane, fault func(lane, *member)) {
	m.calm.RLock()
	defer m.calm.RUnlock()
	m.trouble.Add(1)
	defer m.trouble.Add(1)
	defer m.proxy.Heal()
	fault(l, m)
}

// hold lets a fault last: sometimes less than a lease, sometimes more.
func (l lane) hold() { l.sleep(lease/10, 5*lease/2) }

// links returns all of the node's links, or on a cluster often those to one server.
func (m *member) links(l lane) redistest.Faults {
	if m.layout == cluster && l.IntN(2) == 0 {
		return m.proxy.To(oneOf(l, m.servers.addrs()...))
	}
	return m.proxy.Faults
}

// dropStranded leaves the node with its silent sockets for a while, and then
// resets them, so that the fault has an end.
func (m *member) dropStranded(l lane) {
	l.hold()
	m.proxy.Cut()
}

func (m *member) awaitExit() {
	m.await(func() bool {
		select {
		case <-m.exited:
			return true
		default:
			return false
		}
	})
}
