package redistest

import (
	"bytes"
	"net"
	"slices"
	"time"
)

// link is one connection through a proxy.
type link struct {
	p                *Proxy
	client, upstream net.Conn
	done             chan struct{}

	// Guarded by Proxy.mu.
	selector
	stranded bool
	trap     *trap // has caught a request of this link
}

// chunk is the bytes of one read, and the time at which to pass them on.
type chunk struct {
	data []byte
	due  time.Time
}

func (p *Proxy) connect(client net.Conn, server string) {
	upstream, err := net.Dial("tcp", server)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{p: p, client: client, upstream: upstream, done: make(chan struct{}), selector: selector{server: server}}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links[l] = struct{}{}
	l.count(1)
	if p.closed || p.rule(l.selector).cut {
		l.closeLocked()
		return
	}
	// Reading and writing are apart so that a delay does not hold up later bytes.
	requests, replies := make(chan chunk, 1024), make(chan chunk, 1024)
	p.wg.Go(func() { l.read(client, requests, l.sawRequest) })
	p.wg.Go(func() { l.read(upstream, replies, l.sawReply) })
	p.wg.Go(func() { l.write(upstream, requests) })
	p.wg.Go(func() { l.write(client, replies) })
}

func (l *link) counts() *Counts {
	if l.p.counts[l.selector] == nil {
		l.p.counts[l.selector] = new(Counts)
	}
	return l.p.counts[l.selector]
}

func (l *link) count(conns int) {
	l.counts().Conns += conns
	l.counts().Open += conns
}

func (l *link) read(from net.Conn, queue chan<- chunk, saw func([]byte)) {
	defer close(queue)
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		arrived := time.Now()
		l.p.mu.Lock()
		if !closed(l.done) {
			saw(buf[:n])
		}
		r := l.p.rule(l.selector)
		l.stranded = l.stranded || r.silent && !l.subscriber
		lost := r.silent || l.stranded
		l.p.mu.Unlock()
		if lost {
			continue
		}
		select {
		case queue <- chunk{bytes.Clone(buf[:n]), arrived.Add(r.delay)}:
		case <-l.done:
			return
		}
	}
}

func (l *link) sawRequest(data []byte) {
	if !l.subscriber && (bytes.Contains(data, []byte("subscribe\r\n")) || bytes.Contains(data, []byte("SUBSCRIBE\r\n"))) {
		l.count(-1)
		l.subscriber = true
		l.count(1)
	}
	l.counts().RequestBytes += len(data)
	if l.p.rule(l.selector).cut {
		l.closeLocked()
		return
	}
	i := slices.IndexFunc(l.p.traps, func(t *trap) bool {
		return l.trap == nil && t.covers(l.selector) && bytes.Contains(bytes.ToLower(data), t.text)
	})
	if i < 0 {
		return
	}
	l.trap = l.p.traps[i]
	l.p.traps = slices.Delete(l.p.traps, i, i+1)
	close(l.trap.caught)
	if l.trap.late {
		_ = l.client.Close()
	}
}

func (l *link) sawReply(data []byte) {
	l.counts().ReplyBytes += len(data)
	if l.trap != nil && !l.trap.late {
		l.closeLocked()
	}
}

func (l *link) write(to net.Conn, queue <-chan chunk) {
	for c := range queue {
		// Ordinary timers do for all but the end of a wait, and can be interrupted.
		if coarse := time.Until(c.due) - 2*time.Millisecond; coarse > 0 {
			select {
			case <-time.After(coarse):
			case <-l.done:
			}
		}
		if rest := time.Until(c.due); rest > 0 && !closed(l.done) {
			sleep(rest)
		}
		step := len(c.data)
		if l.awaitRelease(to).trickle {
			step = 1
		}
		for part := range slices.Chunk(c.data, step) {
			if _, err := to.Write(part); err != nil {
				break
			}
			if step == 1 {
				sleep(20 * time.Microsecond) // or the reader would get them in bunches
			}
		}
	}
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	// A caught request keeps the server's side open until it is answered.
	if to == l.client || l.trap == nil {
		l.closeLocked()
	}
}

// awaitRelease waits until bytes may go to one side, and returns the rule then.
func (l *link) awaitRelease(to net.Conn) rule {
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	for {
		r := l.p.rule(l.selector)
		held := r.holdReplies
		if to == l.upstream {
			held = r.holdRequests || l.trap != nil && l.trap.late
		}
		if !held || closed(l.done) {
			return r
		}
		l.p.changed.Wait()
	}
}

func (l *link) closeLocked() {
	if closed(l.done) {
		return
	}
	close(l.done)
	_ = l.client.Close()
	_ = l.upstream.Close()
	if l.trap != nil {
		close(l.trap.answered)
	}
	l.counts().Open--
	delete(l.p.links, l)
	l.p.changed.Broadcast()
}
