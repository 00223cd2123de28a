package remote

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/sony/gobreaker/v2"

	"github.com/tenantcache/tenantcache/internal/batch"
	"github.com/tenantcache/tenantcache/internal/server"
)

const (
	failuresToOpen = 3
	openFor        = time.Second
)

// A lane is the way to one primary. Each has its own queues and breaker, so
// that a shard that is down holds up only its own tenants.
type lane struct {
	reads   *batch.Queue[*job]
	revokes *batch.Queue[*job] // no breaker: a revocation is always worth a try
	breaker *gobreaker.TwoStepCircuitBreaker[struct{}]
}

func (s *Store) newLane() *lane {
	l := &lane{breaker: gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     openFor,
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= failuresToOpen },
	})}
	l.reads = batch.New(batch.Config[*job]{
		Send:    func(ctx context.Context, jobs []*job) error { return s.send(ctx, jobs, false) },
		Timeout: s.cfg.Timeout, Parallel: 2, Allow: l.breaker.Allow,
	})
	l.revokes = batch.New(batch.Config[*job]{
		Send:    func(ctx context.Context, jobs []*job) error { return s.send(ctx, jobs, true) },
		Timeout: s.cfg.RevokeTimeout, Parallel: 2,
	})
	return l
}

// lane returns the lane for a tenant's keys.
func (s *Store) lane(root Root) *lane {
	// Before the client knows the slots, asking it would use the network.
	if !s.mapped.Load() {
		return s.first
	}
	primary, err := s.cfg.Client.Primary(context.Background(), string(root))
	if err != nil {
		return s.first
	}
	l, _ := s.lanes.LoadOrCompute(address(primary), func() (*lane, bool) { return s.newLane(), false })
	if s.ctx.Err() != nil {
		return s.first // Close may have missed a lane made just now
	}
	return l
}

func (j *job) do(ctx context.Context, q *batch.Queue[*job], weight int) error {
	if err := q.Do(ctx, j, weight); err != nil {
		return err
	}
	return j.err
}

// send makes one command of all jobs of a kind; on a cluster, of a kind and a
// tenant. It returns an error only if Redis is in trouble.
func (s *Store) send(ctx context.Context, jobs []*job, revoking bool) (trouble error) {
	type kind struct {
		script *server.Script
		root   Root
	}
	kinds := make(map[kind][]*job)
	for _, j := range jobs {
		k := kind{script: j.script}
		if s.cfg.Client.Sharded() {
			k.root = j.root
		} else if kinds[k] == nil {
			kinds[k] = make([]*job, 0, len(jobs))
		}
		kinds[k] = append(kinds[k], j)
	}
	groups, calls := make([]*group, 0, len(kinds)), make([]*server.Call, 0, len(kinds))
	for _, jobs := range kinds {
		g := s.group(jobs)
		groups, calls = append(groups, g), append(calls, &g.Call)
	}

	if revoking {
		s.cfg.Client.RunDurably(ctx, calls...)
	} else {
		s.cfg.Client.Run(ctx, calls...)
	}

	answered := false
	for _, g := range groups {
		g.deliver()
		// A full Redis, or one tenant's slot on the move, still serves the rest.
		if g.Err == nil || redis.IsOOMError(g.Err) || redis.IsTryAgainError(g.Err) {
			answered = true
		} else {
			trouble = g.Err
		}
	}
	if answered {
		return nil
	}
	return trouble
}
