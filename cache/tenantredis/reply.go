package tenantredis

import (
	"strings"

	"github.com/redis/go-redis/v9"
)

// replyShape says where a reply names keys.
type replyShape int

const (
	noKeys   replyShape = iota
	keyFirst            // [key, ...]
	scanPage            // [cursor, [key...]]
	streams             // [[key, entries]...], or in RESP3 a map by key
)

var replyShapes = map[string]replyShape{
	"blpop": keyFirst, "brpop": keyFirst, "lmpop": keyFirst, "blmpop": keyFirst,
	"bzpopmin": keyFirst, "bzpopmax": keyFirst, "zmpop": keyFirst, "bzmpop": keyFirst,
	"scan": scanPage, "xread": streams, "xreadgroup": streams,
}

// readableFrom reports whether unprefixReply knows cmd's type.
func (shape replyShape) readableFrom(cmd redis.Cmder) bool {
	switch cmd.(type) {
	case *redis.Cmd, *redis.SliceCmd, *redis.StringSliceCmd, *redis.ZWithKeyCmd,
		*redis.KeyValuesCmd, *redis.ZSliceWithKeyCmd, *redis.ScanCmd, *redis.XStreamSliceCmd:
		return true
	}
	return shape == noKeys
}

func (s *scoped) unprefix(key string) string { return strings.TrimPrefix(key, s.prefix) }

// unprefixReply gives the keys in a reply the names that the caller knows.
func (s *scoped) unprefixReply() {
	if s.reply == noKeys {
		return
	}
	switch cmd := s.Cmder.(type) {
	case *redis.Cmd:
		cmd.SetVal(s.unprefixUntyped(cmd.Val()))
	case *redis.SliceCmd:
		s.unprefixUntyped(cmd.Val())
	case *redis.StringSliceCmd:
		if reply := cmd.Val(); len(reply) > 0 {
			reply[0] = s.unprefix(reply[0])
		}
	case *redis.ZWithKeyCmd:
		if reply := cmd.Val(); reply != nil {
			reply.Key = s.unprefix(reply.Key)
		}
	case *redis.KeyValuesCmd:
		key, values := cmd.Val()
		cmd.SetVal(s.unprefix(key), values)
	case *redis.ZSliceWithKeyCmd:
		key, members := cmd.Val()
		cmd.SetVal(s.unprefix(key), members)
	case *redis.ScanCmd:
		keys, _ := cmd.Val()
		for i, key := range keys {
			keys[i] = s.unprefix(key)
		}
	case *redis.XStreamSliceCmd:
		reply := cmd.Val()
		for i := range reply {
			reply[i].Stream = s.unprefix(reply[i].Stream)
		}
	}
}

// unprefixUntyped handles a reply to Do. It changes lists in place.
func (s *scoped) unprefixUntyped(reply any) any {
	if byKey, ok := reply.(map[any]any); ok {
		renamed := make(map[any]any, len(byKey))
		for key, entries := range byKey {
			renamed[s.unprefixValue(key)] = entries
		}
		return renamed
	}
	list, _ := reply.([]any)
	switch {
	case s.reply == keyFirst && len(list) > 0:
		list[0] = s.unprefixValue(list[0])
	case s.reply == scanPage && len(list) == 2:
		keys, _ := list[1].([]any)
		for i, key := range keys {
			keys[i] = s.unprefixValue(key)
		}
	case s.reply == streams:
		for _, stream := range list {
			if pair, _ := stream.([]any); len(pair) > 0 {
				pair[0] = s.unprefixValue(pair[0])
			}
		}
	}
	return reply
}

func (s *scoped) unprefixValue(v any) any {
	if key, ok := v.(string); ok {
		return s.unprefix(key)
	}
	return v
}
