package loader

import (
	"container/list"
	"context"
	"sync"
)

// How many waiting tenants are compared for each free slot.
const candidates = 32

// limiter shares out the right to run a loader.
//
// One tenant alone may take all the shared slots. The spare ones are only for
// tenants that have few loads running, so that a newcomer never waits for
// another tenant's slow loads. A freed slot goes to the tenant with the fewest.
type limiter struct {
	shared, spare int

	mu      sync.Mutex
	running int
	tenants map[string]*share // only those with a load running or waiting
	queue   list.List         // of *share, those with a load waiting
}

type share struct {
	name    string
	limit   int // none if zero
	running int
	waiting list.List     // of chan struct{}
	queued  *list.Element // its place in limiter.queue
}

// acquire waits for a slot, which the caller must release.
func (l *limiter) acquire(ctx context.Context, tenant string, limit int) (*share, error) {
	l.mu.Lock()
	s := l.tenants[tenant]
	if s == nil {
		s = &share{name: tenant, limit: limit}
		l.tenants[tenant] = s
	}
	if s.queued == nil && l.allows(s) {
		l.take(s)
		l.mu.Unlock()
		return s, nil
	}
	granted := make(chan struct{})
	place := s.waiting.PushBack(granted)
	if s.queued == nil {
		s.queued = l.queue.PushBack(s)
	}
	l.mu.Unlock()

	select {
	case <-granted:
		return s, nil
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-granted:
		l.give(s)
	default:
		s.waiting.Remove(place)
		l.tidy(s)
	}
	return nil, context.Cause(ctx)
}

func (l *limiter) release(s *share) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.give(s)
}

func (l *limiter) allows(s *share) bool {
	if s.limit > 0 && s.running >= s.limit {
		return false
	}
	return l.running < l.shared || l.running < l.shared+l.spare && s.running < max(1, l.spare/4) && s.running < l.running
}

func (l *limiter) take(s *share) {
	l.running++
	s.running++
}

// give frees a slot of s and hands out what it can.
func (l *limiter) give(s *share) {
	l.running--
	s.running--
	l.tidy(s)
	for next := l.neediest(); next != nil; next = l.neediest() {
		l.take(next)
		close(next.waiting.Remove(next.waiting.Front()).(chan struct{}))
		l.queue.MoveToBack(next.queued)
		l.tidy(next)
	}
}

func (l *limiter) neediest() (best *share) {
	if l.running >= l.shared+l.spare {
		return nil
	}
	// A tenant that is not allowed a slot has one already, so few are skipped.
	for e, left := l.queue.Front(), candidates; e != nil && left > 0; e = e.Next() {
		if s := e.Value.(*share); l.allows(s) {
			if left--; best == nil || s.running < best.running {
				best = s
			}
		}
	}
	return best
}

func (l *limiter) tidy(s *share) {
	if s.waiting.Len() > 0 {
		return
	}
	if s.queued != nil {
		l.queue.Remove(s.queued)
		s.queued = nil
	}
	if s.running == 0 {
		delete(l.tenants, s.name)
	}
}
