package server

import (
	"context"
	"embed"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed prelude.lua
var prelude string

// Script is a Lua script that may use the prelude's helpers.
type Script struct {
	source, hash string
}

// NewScript joins the prelude, shared and the named .lua files of an embedded
// folder into one script.
func NewScript(shared string, files embed.FS, names ...string) *Script {
	source := prelude + shared
	for _, name := range names {
		text, err := files.ReadFile(name + ".lua")
		if err != nil {
			panic(err) // embedded when the package was built
		}
		source += string(text)
	}
	return &Script{source: source, hash: redis.NewScript(source).Hash()}
}

// Call is one command of a pipeline: a run of Script, or with none, an MGET.
// Its keys share a cluster slot.
type Call struct {
	Script *Script
	Keys   []string
	Args   []any
	// WithSource sends EVAL, not EVALSHA. Run sets it if Redis lacks the script.
	WithSource bool

	// Reply and Err are set by Run.
	Reply []any
	Err   error
}

func (c *Call) command(ctx context.Context) *redis.SliceCmd {
	args := make([]any, 0, 3+len(c.Keys)+len(c.Args))
	switch {
	case c.Script == nil:
		args = append(args, "mget")
	case c.WithSource:
		args = append(args, "eval", c.Script.source, len(c.Keys))
	default:
		args = append(args, "evalsha", c.Script.hash, len(c.Keys))
	}
	first := len(args)
	for i := range c.Keys {
		args = append(args, c.Keys[i])
	}
	cmd := redis.NewSliceCmd(ctx, append(args, c.Args...)...)
	cmd.SetFirstKeyPos(int8(first))
	return cmd
}

// Run sends calls in one round trip.
func (c *Client) Run(ctx context.Context, calls ...*Call) {
	run(ctx, c.rdb, calls, manner{})
}

// RunDurably is Run, but if the client was told to wait for replicas, a call
// succeeds only once they have its writes. The calls must be for one primary.
func (c *Client) RunDurably(ctx context.Context, calls ...*Call) {
	if c.Replicas == 0 {
		c.Run(ctx, calls...)
		return
	}
	// WAIT counts only its own connection's writes, and names no key to be
	// routed by.
	primary, err := c.Primary(ctx, calls[0].Keys[0])
	if err != nil {
		fail(calls, err)
		return
	}
	run(ctx, primary, calls, manner{replicas: c.Replicas})
	for _, call := range calls {
		_, moved := redis.IsMovedError(call.Err)
		if _, moving := redis.IsAskError(call.Err); c.Sharded() && (moved || moving) {
			if holders, err := c.Holders(ctx, call.Keys[0]); err == nil {
				run(ctx, holders[len(holders)-1], []*Call{call}, manner{replicas: c.Replicas, asking: true})
			}
		}
	}
}

// manner is how calls are sent.
type manner struct {
	replicas int
	asking   bool // to a shard that is importing their slot; needs replicas
}

func run(ctx context.Context, rdb redis.UniversalClient, calls []*Call, m manner) {
	cmds := make([]*redis.SliceCmd, len(calls))
	for i, call := range calls {
		cmds[i] = call.command(ctx)
	}
	err := send(ctx, rdb, cmds, m)

	var unknown []*Call
	for i, call := range calls {
		call.Reply, call.Err = cmds[i].Result()
		if call.Err == nil {
			call.Err = err
		} else if !call.WithSource && redis.HasErrorPrefix(call.Err, "NOSCRIPT") {
			call.WithSource, unknown = true, append(unknown, call)
		}
	}
	if unknown != nil {
		run(ctx, rdb, unknown, m)
	}
}

// send returns an error that the commands themselves do not carry.
func send(ctx context.Context, rdb redis.UniversalClient, cmds []*redis.SliceCmd, m manner) error {
	replicas := m.replicas
	if len(cmds) == 1 && replicas == 0 {
		return rdb.Process(ctx, cmds[0])
	}
	pipe := rdb.Pipeline()
	for _, cmd := range cmds {
		if m.asking {
			pipe.Do(ctx, "asking")
		}
		_ = pipe.Process(ctx, cmd) // only queues
	}
	if replicas == 0 {
		if _, err := pipe.Exec(ctx); !slices.ContainsFunc(cmds, failed) {
			return err // a hook may refuse the pipeline as a whole
		}
		return nil
	}
	deadline, _ := ctx.Deadline()
	acked := pipe.Do(ctx, "wait", replicas, max(1, (time.Until(deadline)/2).Milliseconds()))
	_, _ = pipe.Exec(ctx) // each command carries its own error
	n, err := acked.Int()
	if err == nil && n < replicas {
		err = fmt.Errorf("%d of %d replicas confirmed the write", n, replicas)
	}
	return err
}

func failed(cmd *redis.SliceCmd) bool { return cmd.Err() != nil }

func fail(calls []*Call, err error) {
	for _, call := range calls {
		call.Err = err
	}
}

// Text returns the string at reply[i], or "" if there is none.
func Text(reply []any, i int) string {
	if i >= len(reply) {
		return ""
	}
	s, _ := reply[i].(string)
	return s
}

// List returns the array at reply[i], or nil if there is none.
func List(reply []any, i int) []any {
	if i >= len(reply) {
		return nil
	}
	list, _ := reply[i].([]any)
	return list
}

// Number returns the decimal string at reply[i], or 0 if there is none.
func Number(reply []any, i int) int64 {
	text := Text(reply, i)
	if text == "" {
		return 0 // an error would allocate
	}
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// RunOn runs a script that names no keys on one server.
func (s *Script) RunOn(ctx context.Context, rdb redis.UniversalClient) ([]any, error) {
	call := &Call{Script: s}
	run(ctx, rdb, []*Call{call}, manner{})
	return call.Reply, call.Err
}
