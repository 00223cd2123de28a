package tenantredis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/remote"
)

// scope is the state of one call of Scope.
type scope struct {
	keyspace remote.Keyspace
	commands atomic.Pointer[table] // nil, and the hooks idle, unless Scope succeeded
}

// prefix returns the start of the keys that ctx may reach.
func (s *scope) prefix(ctx context.Context) (string, error) {
	tenant := cache.TenantFrom(ctx)
	if tenant == "" && ctx.Value(commonKey{}) != nil {
		return s.keyspace.Common(), nil
	}
	if err := tenant.Validate(); err != nil {
		return "", err
	}
	return s.keyspace.Tenant(string(tenant)).Raw(), nil
}

// scoped is sent in place of a caller's command, and reads the reply into it.
// The caller's arguments never change, so a command can be sent again, and
// two tenants can share one slice of them.
type scoped struct {
	redis.Cmder
	name   string
	args   []any
	prefix string
	reply  replyShape
	read   atomic.Bool // Args was called, as it must be to send them
}

func (s *scoped) Name() string { return s.name }

func (s *scoped) Args() []any {
	s.read.Store(true)
	return s.args
}

func (s *scoped) Clone() redis.Cmder {
	return &scoped{Cmder: s.Cmder.Clone(), name: s.name, args: s.Args(), prefix: s.prefix, reply: s.reply}
}

// inquiry is a PING that a hook answers with its scope instead of sending.
type inquiry struct {
	redis.Cmder
	answer *scope
}

// scopeOf returns the scope of rdb, or nil if it has none.
func scopeOf(ctx context.Context, rdb redis.UniversalClient) (*scope, error) {
	q := &inquiry{Cmder: redis.NewStatusCmd(ctx, "ping")}
	if _, err := rdb.Pipelined(ctx, func(p redis.Pipeliner) error { return p.Process(ctx, q) }); err != nil {
		return nil, fmt.Errorf("tenantredis: reaching Redis: %w", err)
	}
	return q.answer, nil
}

type hook struct {
	*scope
	sharded bool // on a cluster client, as opposed to one server's
}

func (hook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		s, err := h.confine(ctx, cmd)
		if err != nil {
			return err
		}
		if s == nil {
			return next(ctx, cmd)
		}
		err = next(ctx, s)
		if !s.read.Load() && (err == nil || errors.Is(err, redis.Nil)) {
			return refuse("the reply to "+strings.ToUpper(s.name), "the command was sent unscoped, as full-duplex auto-pipelining does")
		}
		if err == nil {
			s.unprefixReply()
		}
		return err
	}
}

func (h hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		sent := slices.Clone(cmds)
		var replies []*scoped
		for i, cmd := range cmds {
			s, err := h.confine(ctx, cmd)
			if err != nil {
				for _, cmd := range cmds {
					cmd.SetErr(err)
				}
				return err
			}
			if q, ok := cmd.(*inquiry); ok && h.commands.Load() != nil {
				q.answer = h.scope
				return nil
			}
			if s != nil {
				sent[i] = s
				if s.reply != noKeys {
					replies = append(replies, s)
				}
			}
		}
		err := next(ctx, sent)
		for _, s := range replies {
			if s.Err() == nil {
				s.unprefixReply()
			}
		}
		return err
	}
}

// confine returns what to send for cmd, or nil if cmd can go as it is.
func (h hook) confine(ctx context.Context, cmd redis.Cmder) (*scoped, error) {
	commands := h.commands.Load()
	if _, done := cmd.(*scoped); done || commands == nil {
		return nil, nil
	}
	c, err := commands.lookup(cmd.Args())
	if err != nil || c.keyless {
		return nil, err
	}
	prefix, err := h.prefix(ctx)
	if err != nil {
		return nil, fmt.Errorf("tenantredis: %s: %w (it comes from cache.WithTenant on the context of the call, "+
			"or of a pipeline's Exec; auto-pipelining drops it)", c, err)
	}
	if !c.reply.readableFrom(cmd) {
		return nil, refuse(c.String(), fmt.Sprintf("the keys in its reply cannot be unprefixed in a %T", cmd))
	}
	r := rewriter{from: cmd.Args(), to: slices.Clone(cmd.Args()), prefix: prefix}
	c.rewrite(&r)
	if r.err != nil {
		return nil, refuse(c.String(), r.err.Error())
	}
	s := &scoped{Cmder: cmd, args: r.to, prefix: prefix, reply: c.reply}
	s.name, _, _ = strings.Cut(c.name, "|")
	if h.sharded && c.name == "scan" {
		// A tenant's keys share a slot, but SCAN names no key and is never
		// redirected. A script that declares one is sent to the slot's primary.
		s.name = "eval"
		s.args = slices.Concat([]any{"eval", "return redis.call(unpack(ARGV))", 1, prefix}, r.to)
	}
	return s, nil
}
