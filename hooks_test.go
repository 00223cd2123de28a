// go-redis hooks, for faults that must strike one particular command.

package tenantcache_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
)

// afterReply is a hook that is called with each command once it is answered.
type afterReply func(redis.Cmder)

func (afterReply) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h afterReply) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		defer h(cmd)
		return next(ctx, cmd)
	}
}

func (h afterReply) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := next(ctx, cmds)
		for _, cmd := range cmds {
			h(cmd)
		}
		return err
	}
}

// A replyHolder keeps one reply from its caller, and lets all others through.
type replyHolder struct {
	afterReply
	reached chan struct{}
	release func()
}

// newReplyHolder holds the reply to the first command with an argument that
// ends in suffix.
func newReplyHolder(t *testing.T, suffix string) *replyHolder {
	released, first := make(chan struct{}), make(chan struct{}, 1)
	first <- struct{}{}
	h := &replyHolder{reached: make(chan struct{}), release: sync.OnceFunc(func() { close(released) })}
	h.afterReply = func(cmd redis.Cmder) {
		if !slices.ContainsFunc(cmd.Args(), func(arg any) bool { s, _ := arg.(string); return strings.HasSuffix(s, suffix) }) {
			return
		}
		select {
		case <-first:
			close(h.reached)
			select {
			case <-released:
			case <-t.Context().Done():
			}
		default:
		}
	}
	return h
}

// recordScripts returns a function that gives the scripts which rdb has run.
func recordScripts(rdb *redis.Client) func() [][]any {
	var mu sync.Mutex
	var runs [][]any
	rdb.AddHook(afterReply(func(cmd redis.Cmder) {
		if strings.HasPrefix(cmd.Name(), "eval") {
			mu.Lock()
			defer mu.Unlock()
			runs = append(runs, slices.Clone(cmd.Args()))
		}
	}))
	return func() [][]any {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(runs)
	}
}

// sendTwice is a hook that does to every script what go-redis does after a lost reply.
type sendTwice struct{}

func (sendTwice) DialHook(next redis.DialHook) redis.DialHook { return next }

func (sendTwice) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if strings.HasPrefix(cmd.Name(), "eval") {
			_ = next(ctx, redis.NewCmd(ctx, cmd.Args()...)) // the reply that is lost
		}
		return next(ctx, cmd)
	}
}

func (sendTwice) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		copies := make([]redis.Cmder, len(cmds))
		for i, cmd := range cmds {
			copies[i] = redis.NewCmd(ctx, cmd.Args()...)
		}
		_ = next(ctx, copies) // the replies that are lost
		return next(ctx, cmds)
	}
}

// beforeSending is a hook that is shown each command with a given argument,
// and told whether it goes alone or in a pipeline.
type beforeSending struct {
	arg string
	see func(cmd redis.Cmder, alone bool)
}

func (h beforeSending) show(alone bool, cmds ...redis.Cmder) {
	for _, cmd := range cmds {
		if slices.ContainsFunc(cmd.Args(), func(arg any) bool { return arg == h.arg }) {
			h.see(cmd, alone)
		}
	}
}

func (beforeSending) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h beforeSending) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		h.show(true, cmd)
		return next(ctx, cmd)
	}
}

func (h beforeSending) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		h.show(false, cmds...)
		return next(ctx, cmds)
	}
}
