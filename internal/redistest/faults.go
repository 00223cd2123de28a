package redistest

import (
	"bytes"
	"maps"
	"slices"
	"time"
)

// Faults acts on some of a proxy's connections, present and future. Faults
// add up, and last until Heal.
type Faults struct {
	p *Proxy
	selector
}

// selector describes a connection, or a set of them: there a zero field
// means any.
type selector struct {
	server     string
	subscriber bool
}

func (s selector) covers(o selector) bool {
	return (s.server == "" || s.server == o.server) && (!s.subscriber || o.subscriber)
}

type rule struct {
	cut, silent, trickle      bool
	holdRequests, holdReplies bool
	delay                     time.Duration
}

// rule adds up the rules that cover a connection, under p.mu.
func (p *Proxy) rule(conn selector) (sum rule) {
	for s, r := range p.rules {
		if s.covers(conn) {
			sum.cut = sum.cut || r.cut
			sum.silent = sum.silent || r.silent
			sum.trickle = sum.trickle || r.trickle
			sum.holdRequests = sum.holdRequests || r.holdRequests
			sum.holdReplies = sum.holdReplies || r.holdReplies
			sum.delay += r.delay
		}
	}
	return sum
}

// Subscribers narrows f to connections that have sent SUBSCRIBE, from that
// command on.
func (f Faults) Subscribers() Faults {
	f.subscriber = true
	return f
}

// To narrows f to connections to the server at addr.
func (f Faults) To(addr string) Faults {
	f.server = addr
	return f
}

func (f Faults) change(change func()) {
	f.p.mu.Lock()
	change()
	err := f.p.enforce()
	f.p.mu.Unlock()
	must(f.p.t, err)
}

func (f Faults) set(set func(*rule)) {
	f.change(func() {
		r := f.p.rules[f.selector]
		set(&r)
		f.p.rules[f.selector] = r
	})
}

// Cut closes the connections and refuses new ones.
func (f Faults) Cut() { f.set(func(r *rule) { r.cut = true }) }

// Silence keeps the sockets open and swallows their bytes, both ways. After
// Heal a subscriber carries on, less the messages that it missed. Any other
// connection that lost bytes stays silent, or its client would pair replies
// with the wrong requests.
func (f Faults) Silence() { f.set(func(r *rule) { r.silent = true }) }

// Strand silences for good the connections that are open now, like a
// firewall that has forgotten them. New ones work.
func (f Faults) Strand() {
	f.change(func() {
		for l := range f.p.links {
			l.stranded = l.stranded || f.covers(l.selector)
		}
	})
}

// Delay adds d to each direction, so 2d to a round trip. Bytes keep their
// order, and pipelined requests overlap as on a real link.
func (f Faults) Delay(d time.Duration) { f.set(func(r *rule) { r.delay = d }) }

// Trickle passes bytes on one at a time.
func (f Faults) Trickle() { f.set(func(r *rule) { r.trickle = true }) }

// Hold keeps replies and messages back until Release. Requests get through.
func (f Faults) Hold() { f.set(func(r *rule) { r.holdReplies = true }) }

// HoldRequests keeps requests back until Release, which delivers them even
// if their client has hung up.
func (f Faults) HoldRequests() { f.set(func(r *rule) { r.holdRequests = true }) }

// Release undoes Hold and HoldRequests.
func (f Faults) Release() { f.set(func(r *rule) { r.holdRequests, r.holdReplies = false, false }) }

// Heal removes the faults set through f or through a narrower selection.
func (f Faults) Heal() {
	f.change(func() {
		maps.DeleteFunc(f.p.rules, func(s selector, _ rule) bool { return f.covers(s) })
		f.p.traps = slices.DeleteFunc(f.p.traps, func(t *trap) bool { return f.covers(t.selector) })
	})
}

// trap catches one request.
type trap struct {
	selector
	text     []byte
	late     bool // the request is kept back; guarded by Proxy.mu
	caught   chan struct{}
	answered chan struct{} // or the link has closed
}

func (f Faults) trap(text string, late bool) *trap {
	t := &trap{f.selector, bytes.ToLower([]byte(text)), late, make(chan struct{}), make(chan struct{})}
	f.change(func() { f.p.traps = append(f.p.traps, t) })
	return t
}

// LoseReply lets the server run the next request that contains text, in any
// case, and closes the connection in place of the reply, so that go-redis
// sends the request again. The channel is closed when that has happened.
func (f Faults) LoseReply(text string) (lost <-chan struct{}) { return f.trap(text, false).answered }

// LateRequest keeps back the next request that contains text, in any case,
// and hangs up on its client, so that go-redis sends it again. deliver waits
// for that, passes the first copy on, and returns once the server has run it.
func (f Faults) LateRequest(text string) (deliver func()) {
	t := f.trap(text, true)
	return func() {
		f.p.t.Helper()
		await(f.p.t, "a request with "+text, func() bool { return closed(t.caught) })
		f.change(func() { t.late = false })
		await(f.p.t, "the late request to run", func() bool { return closed(t.answered) })
	}
}

// Counts is the traffic that has reached a proxy, passed on or not.
type Counts struct {
	Conns        int // connections ever made
	Open         int // connections open now
	RequestBytes int
	ReplyBytes   int
}

// Counts returns the traffic of f's connections.
func (f Faults) Counts() (sum Counts) {
	f.p.mu.Lock()
	defer f.p.mu.Unlock()
	for s, c := range f.p.counts {
		if f.covers(s) {
			sum.Conns += c.Conns
			sum.Open += c.Open
			sum.RequestBytes += c.RequestBytes
			sum.ReplyBytes += c.ReplyBytes
		}
	}
	return sum
}
