package remote

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/internal/server"
	"github.com/tenantcache/tenantcache/version"
)

// A revocation is a change on its way into Redis. An entry's key holds its
// version, so the versions are guessed, and Redis corrects a wrong guess.
type revocation struct {
	version.Change
	store          *Store
	root           Root
	names, guesses []string
}

func (s *Store) revocation(c version.Change) *revocation {
	r := &revocation{Change: c, store: s, root: s.cfg.Keys.Tenant(c.Tenant)}
	for _, k := range c.Keys {
		if !slices.Contains(r.names, k.Version) {
			r.names, r.guesses = append(r.names, k.Version), append(r.guesses, s.guess(c.Tenant, k.Version))
		}
	}
	return r
}

// guess returns what a version was when this node last asked, if it has.
func (s *Store) guess(tenant, name string) string {
	if s.cfg.Known != nil {
		if t := s.cfg.Known(tenant); t != nil {
			for _, h := range t.known() {
				if h.name == name {
					return string(h.named)
				}
			}
		}
	}
	return ""
}

// Revoke makes c true in Redis, in one atomic step.
func (s *Store) Revoke(ctx context.Context, c version.Change) error {
	return s.revocation(c).finish(ctx)
}

// Attempt returns a first try at Revoke for each of changes, as one call for
// the caller to send to a backend that is not sharded. After that, rest gives
// nil for a change that it made true, and else a function that will.
func (s *Store) Attempt(changes []version.Change) (call *server.Call, rest func(i int) func(context.Context) error) {
	all, jobs := make([]*revocation, len(changes)), make([]*job, len(changes))
	for i, c := range changes {
		all[i] = s.revocation(c)
		jobs[i] = all[i].job()
	}
	g := s.group(jobs)
	return &g.Call, func(i int) func(context.Context) error {
		if g.Err == nil && all[i].done(server.List(g.Reply, i)) {
			return nil
		}
		return all[i].finish
	}
}

func (r *revocation) finish(ctx context.Context) error {
	queue := r.store.lane(r.root).revokes
	for range 1 + attempts {
		j := r.job()
		err := j.do(ctx, queue, len(j.keys)+len(r.Tags))
		if redis.IsTryAgainError(err) {
			break
		}
		if err != nil || r.done(j.reply) {
			return err
		}
	}
	// The versions keep changing, or the tenant's slot is half moved and takes
	// commands of one key only. Covering more than was asked is always right.
	return r.store.revocation(version.Change{Tenant: r.Tenant, All: true}).job().do(ctx, queue, 1)
}

// done reads a job's reply. If a guess was wrong, it takes the true versions.
func (r *revocation) done(reply []any) bool {
	if server.Text(reply, 0) == "done" {
		return true
	}
	for i := range r.guesses {
		r.guesses[i] = server.Text(reply, 1+i)
	}
	return false
}

func (r *revocation) job() *job {
	j := &job{script: revokeScript, root: r.root, keys: make([]string, 0, 2+len(r.Versions)+len(r.names)+len(r.Keys))}
	j.keys = append(j.keys, r.root.Wide())
	j.args = append(make([]any, 0, 3+len(r.names)+len(r.Tags)), r.All, len(r.Versions), len(r.names))
	for _, name := range r.Versions {
		j.keys = append(j.keys, r.root.Version(name))
	}
	for i, name := range r.names {
		j.keys, j.args = append(j.keys, r.root.Version(name)), append(j.args, r.guesses[i])
	}
	if len(r.Tags) > 0 {
		j.keys = append(j.keys, r.root.Tags())
	}
	for _, tag := range r.Tags {
		j.args = append(j.args, tag)
	}
	for _, k := range r.Keys {
		at := version.Value(r.guesses[slices.Index(r.names, k.Version)])
		j.keys = append(j.keys, r.root.Entry(k.Table, at, k.Text))
	}
	return j
}
