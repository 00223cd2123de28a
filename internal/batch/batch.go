// Package batch shares round trips between concurrent callers and puts a time
// limit on them.
//
// There is no timer to fill a round: whatever queued while the last one was in
// flight goes next. Sending happens on the queue's own goroutines, because a
// go-redis client on default options ignores a context's deadline.
package batch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tenantcache/tenantcache/internal/wait"
)

var (
	// ErrTimeout means that a round was not answered within the time limit.
	ErrTimeout = errors.New("no answer from Redis within the time limit")
	// ErrClosed means that the queue was closed.
	ErrClosed = errors.New("tenantcache: closed")
)

const (
	// Full is the weight at which a round takes no more jobs.
	Full = 1024
	// Senders stuck on a silent socket count too, so this bounds goroutines.
	maxSenders = 16
)

// Config describes a Queue.
type Config[J any] struct {
	// Send makes one round trip and writes the results into the jobs. It may
	// still be running after their callers have given up.
	Send func(ctx context.Context, jobs []J) error
	// Timeout runs from when a round's first job is queued.
	Timeout time.Duration
	// Parallel is how many rounds may be in flight.
	Parallel int
	// Allow, if set, may refuse a new round, and is told how it ended.
	Allow func() (ended func(error), err error)
}

// Queue gathers jobs into rounds.
type Queue[J any] struct {
	cfg  Config[J]
	wake chan struct{} // hands a turn to an idle sender
	wg   sync.WaitGroup

	mu      sync.Mutex
	waiting []*round[J]
	turns   int // senders that are at work on rounds still within their time
	senders int
	idle    int
	closed  bool
}

type round[J any] struct {
	jobs     []J
	weight   int
	deadline time.Time
	timer    *time.Timer
	ended    func(error)
	sending  bool
	over     bool
	err      error
	done     chan struct{}
}

// New returns an empty Queue.
func New[J any](cfg Config[J]) *Queue[J] {
	return &Queue[J]{cfg: cfg, wake: make(chan struct{}, maxSenders)}
}

// Do sends job in a round that starts after this call did. The job's results
// may be read only if Do returns nil, and the job must never be reused.
func (q *Queue[J]) Do(ctx context.Context, job J, weight int) error {
	r, err := q.add(job, weight)
	if err != nil {
		return err
	}
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Post sends job without waiting to learn how it went.
func (q *Queue[J]) Post(job J) { _, _ = q.add(job, 1) }

func (q *Queue[J]) add(job J, weight int) (*round[J], error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil, ErrClosed
	}
	if n := len(q.waiting); n == 0 || q.waiting[n-1].weight >= Full {
		if err := q.open(); err != nil {
			return nil, err
		}
	}
	r := q.waiting[len(q.waiting)-1]
	r.jobs = append(r.jobs, job)
	r.weight += weight
	return r, nil
}

func (q *Queue[J]) open() (err error) {
	r := &round[J]{deadline: time.Now().Add(q.cfg.Timeout), done: make(chan struct{})}
	if q.cfg.Allow != nil {
		if r.ended, err = q.cfg.Allow(); err != nil {
			return err
		}
	}
	r.timer = time.AfterFunc(q.cfg.Timeout, func() { q.expire(r) })
	q.waiting = append(q.waiting, r)
	q.dispatch()
	return nil
}

// dispatch gives a sender a turn if there is work and room for it.
func (q *Queue[J]) dispatch() {
	switch {
	case len(q.waiting) == 0 || q.turns >= q.cfg.Parallel:
	case q.idle > 0:
		q.turns++
		q.idle--
		q.wake <- struct{}{}
	case q.senders < maxSenders:
		q.turns++
		q.senders++
		q.wg.Go(q.sender)
	}
}

// sender stays between turns: go-redis needs a deep stack, which a new
// goroutine would have to grow each time.
func (q *Queue[J]) sender() {
	for open := true; open; _, open = <-q.wake {
		q.mu.Lock()
		q.takeTurn()
		q.idle++
		q.dispatch()
		q.mu.Unlock()
	}
}

// takeTurn sends rounds until none waits, or one outlasts its time. It holds
// mu except while sending.
func (q *Queue[J]) takeTurn() {
	for len(q.waiting) > 0 {
		r := q.waiting[0]
		q.remove(r)
		r.sending = true
		q.mu.Unlock()

		ctx, cancel := context.WithDeadline(context.Background(), r.deadline)
		err := q.cfg.Send(ctx, r.jobs)
		if err != nil && ctx.Err() != nil {
			err = ErrTimeout
		}
		cancel()

		q.mu.Lock()
		if r.over {
			return // expire has passed the turn on
		}
		r.end(err)
	}
	q.turns--
}

func (q *Queue[J]) expire(r *round[J]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.over {
		return
	}
	r.end(ErrTimeout)
	if r.sending {
		q.turns--
		q.dispatch()
	} else {
		q.remove(r)
	}
}

func (q *Queue[J]) remove(r *round[J]) {
	q.waiting = slices.DeleteFunc(q.waiting, func(w *round[J]) bool { return w == r })
}

func (r *round[J]) end(err error) {
	r.over, r.err = true, err
	r.timer.Stop()
	if r.ended != nil {
		r.ended(err)
	}
	close(r.done)
}

// Close fails the waiting rounds and waits for those in flight, for no longer
// than the time limit: a sender stuck on a silent socket ends when its client
// gives up.
func (q *Queue[J]) Close() {
	q.mu.Lock()
	if !q.closed {
		q.closed = true
		for _, r := range q.waiting {
			r.end(ErrClosed)
		}
		q.waiting = nil
		close(q.wake)
	}
	q.mu.Unlock()
	wait.Group(&q.wg, q.cfg.Timeout)
}
