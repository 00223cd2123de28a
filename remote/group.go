package remote

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"

	"github.com/tenantcache/tenantcache/internal/server"
)

// A job is one caller's part of a round trip.
type job struct {
	script *server.Script // nil reads keys
	root   Root
	lead   *lead
	keys   []string
	args   []any

	// With a lead, reply has an answer for each key, and shared the lead's.
	// Both are empty if the script turned the lead down.
	reply, shared []any
	nonce         string // of the command that carried it
	err           error

	next *job // with the same lead
}

// A lead is keys and arguments that many jobs begin with, such as a tenant's
// versions. Those of one round trip are sent, and checked, as one.
type lead struct {
	keys []string
	args []any
}

// A group is the jobs that share one command.
type group struct {
	server.Call
	script bool
	nonce  string
	parts  []*job // each the first of those with its lead
}

// group makes one command of jobs, which are of one kind.
func (s *Store) group(jobs []*job) *group {
	g := &group{Call: server.Call{Script: jobs[0].script}, script: jobs[0].script != nil, parts: make([]*job, 0, len(jobs))}
	firsts := make(map[*lead]*job, len(jobs))
	var keys, args int
	for _, j := range jobs {
		keys, args = keys+len(j.keys), args+len(j.args)
		if first := firsts[j.lead]; first != nil {
			j.next, first.next = first.next, j
			continue
		}
		g.parts = append(g.parts, j)
		if j.lead != nil {
			firsts[j.lead] = j
			keys, args = keys+len(j.lead.keys), args+len(j.lead.args)
		}
	}

	g.Keys = make([]string, 0, keys+1)
	if g.script {
		g.nonce = hex.EncodeToString(binary.LittleEndian.AppendUint64(make([]byte, 0, 8), rand.Uint64()))
		g.Args = append(make([]any, 0, 3+2*len(g.parts)+args), s.keep.Load(), s.cfg.Lease.Milliseconds(), g.nonce)
	} else if !s.cfg.Client.ReadsPrimary {
		g.Script = readScript
	}
	for _, first := range g.parts {
		g.add(first)
	}
	return g
}

// add appends one job of the script's, or one stretch of the MGET.
func (g *group) add(first *job) {
	keys, args := len(g.Keys), len(g.Args)
	if g.script {
		g.Args = append(g.Args, nil, nil)
	}
	if first.lead != nil {
		g.Keys, g.Args = append(g.Keys, first.lead.keys...), append(g.Args, first.lead.args...)
	}
	for j := first; j != nil; j = j.next {
		g.Keys, g.Args = append(g.Keys, j.keys...), append(g.Args, j.args...)
	}
	if g.script {
		g.Args[args], g.Args[args+1] = len(g.Keys)-keys, len(g.Args)-args-2
	}
}

// deliver gives each job its part of the reply.
func (g *group) deliver() {
	if g.Err == nil && !g.script && len(g.Reply) != len(g.Keys) {
		g.Err = errShortReply
	}
	rest := g.Reply
	for i, first := range g.parts {
		var shared []any
		if g.script {
			rest = server.List(g.Reply, i)
		}
		if first.lead != nil {
			shared = cut(&rest, len(first.lead.keys))
		}
		for j := first; j != nil; j = j.next {
			j.shared, j.nonce, j.err = shared, g.nonce, g.Err
			if j.reply = rest; !g.script || j.lead != nil {
				j.reply = cut(&rest, len(j.keys))
			}
		}
	}
}

func cut(reply *[]any, n int) (first []any) {
	n = min(n, len(*reply))
	first, *reply = (*reply)[:n], (*reply)[n:]
	return first
}
