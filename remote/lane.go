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

// A job is one caller's part of a round trip.
type job struct {
	script *server.Script // nil reads keys
	root   Root
	keys   []string
	args   []any
	// A read with a hint also reads the hint's version keys, in the same step.
	hint *hint

	reply    []any
	versions []any
	err      error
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

// A group is the jobs that share one command.
type group struct {
	server.Call
	members  []member
	versions map[*hint]int // where each hint's version keys are in a read
}

type member struct {
	*job
	at, versionsAt int
}

// send makes one command of all jobs of a kind; on a cluster, of a kind and a
// tenant. It returns an error only if Redis is in trouble.
func (s *Store) send(ctx context.Context, jobs []*job, revoking bool) (trouble error) {
	type kind struct {
		script *server.Script
		root   Root
	}
	groups := make(map[kind]*group)
	var calls []*server.Call
	for _, j := range jobs {
		k := kind{script: j.script}
		if s.cfg.Client.Sharded() {
			k.root = j.root
		}
		g := groups[k]
		if g == nil {
			g = &group{Call: server.Call{Script: j.script}}
			if j.script != nil {
				g.Args = []any{s.keep.Load()}
			} else if revoking || !s.cfg.Client.ReadsPrimary {
				g.Script = readScript
			}
			groups[k], calls = g, append(calls, &g.Call)
		}
		g.add(j)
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

func (g *group) add(j *job) {
	m := member{job: j}
	if j.script != nil {
		g.Args = append(append(g.Args, len(j.keys), len(j.args)), j.args...)
	} else if j.hint != nil {
		at, ok := g.versions[j.hint]
		if !ok {
			if g.versions == nil {
				g.versions = make(map[*hint]int)
			}
			at, g.versions[j.hint] = len(g.Keys), len(g.Keys)
			g.Keys = append(g.Keys, j.hint.keys[:]...)
		}
		m.versionsAt = at
	}
	m.at = len(g.Keys)
	g.Keys = append(g.Keys, j.keys...)
	g.members = append(g.members, m)
}

func (g *group) deliver() {
	for i, m := range g.members {
		switch {
		case g.Err != nil:
			m.err = g.Err
		case m.script != nil:
			m.reply = server.List(g.Reply, i)
		case len(g.Reply) != len(g.Keys):
			m.err = errShortReply
		default:
			m.reply, m.versions = g.Reply[m.at:m.at+len(m.keys)], g.Reply[m.versionsAt:]
		}
	}
}
