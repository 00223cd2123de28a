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
	"runtime"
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
	rounds  []*round[J] // those not over, oldest first
	sending int         // how many of them have been taken up
	timer   *time.Timer // nil, or due no later than the oldest
	lastLen int         // jobs in the last round taken up
	turns   int         // senders that are at work on rounds still within their time
	senders int
	idle    int
	closed  bool
}

// A round is also the context of its Send.
type round[J any] struct {
	jobs     []J
	weight   int
	deadline time.Time
	ended    func(error)
	over     bool
	err      error
	done     chan struct{}
}

func (r *round[J]) Deadline() (time.Time, bool) { return r.deadline, true }
func (r *round[J]) Done() <-chan struct{}       { return r.done }
func (r *round[J]) Value(any) any               { return nil }

func (r *round[J]) Err() error {
	select {
	case <-r.done:
		return context.DeadlineExceeded
	default:
		return nil
	}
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
	if n := len(q.rounds); n == q.sending || q.rounds[n-1].weight >= Full {
		if err := q.open(); err != nil {
			return nil, err
		}
	}
	r := q.rounds[len(q.rounds)-1]
	r.jobs = append(r.jobs, job)
	r.weight += weight
	return r, nil
}

func (q *Queue[J]) open() (err error) {
	r := &round[J]{jobs: make([]J, 0, q.lastLen), deadline: time.Now().Add(q.cfg.Timeout), done: make(chan struct{})}
	if q.cfg.Allow != nil {
		if r.ended, err = q.cfg.Allow(); err != nil {
			return err
		}
	}
	if q.timer == nil {
		q.timer = time.AfterFunc(q.cfg.Timeout, q.expire)
	}
	q.rounds = append(q.rounds, r)
	q.dispatch()
	return nil
}

// dispatch gives a sender a turn if there is work and room for it.
func (q *Queue[J]) dispatch() {
	switch {
	case len(q.rounds) == q.sending || q.turns >= q.cfg.Parallel:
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
	for q.gather(); len(q.rounds) > q.sending; q.gather() {
		r := q.rounds[q.sending]
		q.sending++
		q.lastLen = len(r.jobs)
		q.mu.Unlock()

		err := q.cfg.Send(r, r.jobs)
		if err != nil && time.Now().After(r.deadline) {
			err = ErrTimeout
		}

		q.mu.Lock()
		if r.over {
			return // expire has passed the turn on
		}
		q.end(slices.Index(q.rounds, r), err)
	}
	q.turns--
}

// gather lets the callers that the last round woke join the next, a few times
// and only while they keep coming. A caller who is alone loses no time.
func (q *Queue[J]) gather() {
	for i := 0; i < 4 && len(q.rounds) == q.sending+1; i++ {
		next := q.rounds[q.sending]
		jobs := len(next.jobs)
		if jobs == 1 && q.lastLen <= 1 {
			return
		}
		q.mu.Unlock()
		runtime.Gosched()
		q.mu.Lock()
		if len(next.jobs) == jobs {
			return
		}
	}
}

// expire ends the rounds that are overdue. One timer serves them all, since
// setting one may wake a thread.
func (q *Queue[J]) expire() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.rounds) > 0 {
		if left := time.Until(q.rounds[0].deadline); left > 0 {
			q.timer.Reset(left)
			q.dispatch()
			return
		}
		if q.sending > 0 {
			q.turns--
		}
		q.end(0, ErrTimeout)
	}
	q.timer = nil
}

func (q *Queue[J]) end(i int, err error) {
	r := q.rounds[i]
	q.rounds = slices.Delete(q.rounds, i, i+1)
	if i < q.sending {
		q.sending--
	}
	r.over, r.err = true, err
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
		for len(q.rounds) > q.sending {
			q.end(q.sending, ErrClosed)
		}
		close(q.wake)
	}
	q.mu.Unlock()
	wait.Group(&q.wg, q.cfg.Timeout)
}
