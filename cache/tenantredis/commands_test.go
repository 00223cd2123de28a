package tenantredis_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/tenantcache/tenantcache/cache"
	"github.com/tenantcache/tenantcache/cache/tenantredis"
	"github.com/tenantcache/tenantcache/internal/redistest"
)

// session has every way of placing keys, with operands that spell keywords.
// miniredis lacks the commands marked with !.
const session = `
SET s 1; GET s; INCRBY s 4; APPEND s 0; GETEX s EX 100; PERSIST s; MSET a 1 b 2; MSETNX c 3 d 4; MGET a b c nothing
EXISTS a b nothing; RENAME c e; COPY e f; GETDEL f; TYPE e; BITOP AND bits a b; GET bits; !LCS a b; TOUCH a b
DEL a nothing; UNLINK b; !OBJECT ENCODING s; EXPIRETIME s
HSET h f 1 g 2; HGETALL h; HINCRBY h f 2; HMGET h f g; HDEL h g; HRANDFIELD h; HSCAN h 0 MATCH f*
RPUSH l 5 3 9 1 7 2 8 4 6; LPOS l 9; LMOVE l m LEFT RIGHT; BLMOVE l m LEFT RIGHT 1; BRPOPLPUSH l m 1; LRANGE m 0 -1
!SORT l LIMIT 0 3 DESC; !SORT l STORE by; !SORT l STORE one STORE two; !LRANGE two 0 -1; !SORT_RO by
BLPOP nothing l 1; BRPOP nothing l 1; LMPOP 2 nothing l LEFT; BLMPOP 1 2 nothing l RIGHT COUNT 2; LMPOP 1 nothing LEFT
SADD x 1 2; SADD y 2 3; SINTER x y; SINTERCARD 2 x y LIMIT 5; SUNIONSTORE u x y; SMOVE u x 3; SMISMEMBER x 3 4
ZADD z 1 a 2 b 3 c 4 d 5 e; ZADD w 1 a; ZUNIONSTORE zu 2 z w WEIGHTS 1 2; ZINTERSTORE zi 2 z w; ZDIFFSTORE zd 2 z w
ZUNION 2 z w; ZINTER 2 z w; ZDIFF 2 z w; ZINTERCARD 2 z w; !ZRANGESTORE zr z 0 1; ZMSCORE zu a b; ZRANGE zd 0 -1
BZPOPMIN nothing z 1; BZPOPMAX z 1; ZMPOP 2 nothing z MIN; BZMPOP 1 1 z MAX
PFADD p a; PFADD q b; PFMERGE pq p q; PFCOUNT pq p
GEOADD g 13 38 store; GEORADIUS g 13 38 9 km; GEORADIUS g 13 38 9 km STORE g1; !GEORADIUS g 13 38 9 km STORE g2 STORE g3
GEORADIUSBYMEMBER g store 9 km STOREDIST store; !GEOSEARCHSTORE g4 g FROMMEMBER store BYRADIUS 9 km
XADD streams 1-1 f v; XADD log 1-1 f v; XREAD COUNT 5 STREAMS streams log 0 0; XGROUP CREATE log streams 0
XREADGROUP GROUP streams streams STREAMS log >; XACK log streams 1-1; XADD log 2-1 f v
!XREADGROUP COUNT 1 GROUP streams streams STREAMS log >; XLEN log; !XINFO GROUPS log
EVAL return(redis.call('set',KEYS[2],ARGV[1])) 2 k1 k2 k3; EVAL_RO return(redis.call('get',KEYS[1])) 1 k2; EVAL return(1) 0
SCAN 0 MATCH k* COUNT 1000; SCAN 0 TYPE hash COUNT 1000; SCAN 0 MATCH * MATCH pq COUNT 1000
`

// Each tenant gets the replies that a server of its own would give.
func TestSameAsAServerOfOnesOwn(t *testing.T) {
	everywhere(t, func(t *testing.T, b backend) {
		own := b.plain
		_, sharded := own.(*redis.ClusterClient)
		if sharded {
			own = redistest.Start(t).Client()
		}
		var lines []string
		var want []any
		for line := range strings.SplitSeq(strings.ReplaceAll(strings.TrimSpace(session), "\n", "; "), "; ") {
			if sharded && strings.HasPrefix(line, "!XREADGROUP COUNT") {
				continue // a Redis 8 cluster itself takes this group's name for the keyword
			}
			if line, realOnly := strings.CutPrefix(line, "!"); !realOnly || !b.mini {
				cmd := own.Do(t.Context(), words(line)...)
				if cmd.Err() != nil && !strings.HasPrefix(line, "LMPOP 1 nothing") {
					t.Fatal(cmd)
				}
				lines, want = append(lines, line), append(want, cmd.Val())
			}
		}
		keys := stored(t, own)
		ok(t, own.FlushAll(t.Context()).Err())

		var wantStored []string
		for _, tenant := range []cache.Tenant{"alone", "pipelined", "transaction"} {
			ctx := as(t, tenant)
			do, pipe := b.rdb.Do, b.rdb.Pipeline()
			if tenant == "transaction" {
				pipe = b.rdb.TxPipeline()
			}
			if tenant != "alone" {
				do = pipe.Do
			}
			var got []*redis.Cmd
			for _, line := range lines {
				got = append(got, do(ctx, words(line)...))
			}
			_, _ = pipe.Exec(ctx) // each reply is checked
			for i, cmd := range got {
				if fmt.Sprint(cmd.Val()) != fmt.Sprint(want[i]) {
					t.Errorf("%s: %v, want %v", tenant, cmd, want[i])
				}
			}
			for _, key := range keys {
				wantStored = append(wantStored, "tenant:{"+string(tenant)+"}:@raw:"+key)
			}
		}
		equal(t, stored(t, b.plain), wantStored)
	})
}

func TestTypedRepliesNameTheCallersKeys(t *testing.T) {
	everywhere(t, func(t *testing.T, b backend) {
		// A key and a value that look prefixed must come back whole.
		const k = "tenant:{acme}:@raw:k"
		ctx, rdb := as(t, "acme"), b.rdb
		ok(t, rdb.RPush(ctx, k, k, "2").Err())
		equal(t, rdb.BLPop(ctx, time.Second, "nothing", k).Val(), []string{k, k})
		key, _ := rdb.LMPop(ctx, "left", 1, k).Val()
		equal(t, key, k)

		ok(t, rdb.ZAdd(ctx, k, redis.Z{Member: "a"}, redis.Z{Member: "b"}).Err())
		equal(t, rdb.BZPopMin(ctx, time.Second, k).Val().Key, k)
		key, _ = rdb.ZMPop(ctx, "min", 1, k).Val()
		equal(t, key, k)

		ok(t, rdb.XAdd(ctx, &redis.XAddArgs{Stream: k, Values: []string{"f", "v"}}).Err())
		ok(t, rdb.XGroupCreate(ctx, k, "g", "0").Err())
		equal(t, rdb.XReadStreams(ctx, k, "0").Val()[0].Stream, k)
		equal(t, rdb.XReadGroup(ctx, &redis.XReadGroupArgs{Group: "g", Consumer: "c", Streams: []string{k, ">"}}).Val()[0].Stream, k)
		equal(t, scan(t, ctx, rdb, ""), []string{k})
	})
}

func TestScanSeesOneTenant(t *testing.T) {
	everywhere(t, func(t *testing.T, b backend) {
		tenants := []cache.Tenant{"t1", "t10", "*", "t?", "t[01]", `t\`, "a}b{c", "t1}:@raw:", "東京 ltd\n"}
		keysOf := func(i int) (keys []string) {
			for n := range 30 {
				keys = append(keys, fmt.Sprintf("%02d:{%d}", n, i))
			}
			return keys
		}
		for i, tenant := range tenants {
			for _, key := range keysOf(i) {
				ok(t, b.rdb.Set(as(t, tenant), key, 1, 0).Err())
			}
		}
		ok(t, b.plain.Set(t.Context(), "tenant:{t1}:PermissionVersion", 1, 0).Err())
		for i, tenant := range tenants {
			equal(t, scan(t, as(t, tenant), b.rdb, ""), keysOf(i))
			equal(t, scan(t, as(t, tenant), b.rdb, "*"), keysOf(i))
			equal(t, scan(t, as(t, tenant), b.rdb, "0[0-4]*"), keysOf(i)[:5])
		}
	})
}

func TestRefusalsNameTheCommand(t *testing.T) {
	everywhere(t, func(t *testing.T, b backend) {
		ctx := as(t, "acme")
		for line, name := range map[string]string{
			"flushall": "FLUSHALL", "FlushDB": "FLUSHDB", "keys *": "KEYS", "randomkey": "RANDOMKEY",
			"dbsize": "DBSIZE", "swapdb 0 1": "SWAPDB", "config get *": "CONFIG", "monitor": "MONITOR",
			"script flush": "SCRIPT FLUSH", "client list": "CLIENT LIST", "client tracking on": "CLIENT TRACKING",
			"cluster getkeysinslot 1 1": "CLUSTER GETKEYSINSLOT", "pubsub channels": "PUBSUB", "memory": "MEMORY",
			"subscribe c": "tenantredis.Subscribe", "ssubscribe c": "SSUBSCRIBE", "nonsense k": "NONSENSE",
			"sort k by w*": "SORT: BY", "sort_ro k limit 0 1 GET o*": "SORT_RO: GET", "migrate": "MIGRATE",
			"eval s many k": "number of its keys", "eval s 9223372036854775807 k": "number of its keys",
			"scan 0 colour red": "colour", "": "command table",
		} {
			fails(t, b.rdb.Do(ctx, words(line)...).Err(), tenantredis.ErrRefused, name)
		}
		fails(t, b.rdb.DBSize(ctx).Err(), tenantredis.ErrRefused, "DBSIZE")
		fails(t, b.rdb.FlushAll(tenantredis.Common(ctx)).Err(), tenantredis.ErrRefused, "FLUSHALL")
		fails(t, b.rdb.Process(ctx, redis.NewRawCmd(ctx, "scan", 0)), tenantredis.ErrRefused, "RawCmd")
		fails(t, b.rdb.Do(ctx, "get", time.Now()).Err(), tenantredis.ErrRefused, "time.Time")
	})
}

// No command of this server runs without a tenant, but for those that touch no data.
func TestWholeCommandTableNeedsATenant(t *testing.T) {
	t.Parallel()
	rdb := scope(t, redistest.Start(t).Client())
	rdb.AddHook(stopHook{new([]any)})
	table, err := rdb.Command(t.Context()).Result()
	ok(t, err)
	var passed []string
	for name := range table {
		if rdb.Do(t.Context(), words(strings.ReplaceAll(name, "|", " ")+" 1 k")...).Err() == nil {
			passed = append(passed, name)
		}
	}
	allowed := strings.Fields(`hello auth select readonly readwrite asking quit ping echo time info role
		multi exec discard unwatch wait waitaof script|load script|exists client|setname client|setinfo
		client|getname client|id cluster|slots cluster|shards cluster|nodes cluster|info cluster|myid`)
	for _, name := range passed {
		if !slices.Contains(allowed, name) && !strings.HasPrefix(name, "command") {
			t.Errorf("%s ran with no tenant", name)
		}
	}
	if len(table) < 300 || !slices.Contains(passed, "ping") {
		t.Errorf("of %d commands, these ran: %v", len(table), passed)
	}
}

// miniredis gives the table of Redis 5, which has gaps and a mistake.
func TestMiniredisIsScopedLikeRedis(t *testing.T) {
	t.Parallel()
	mini := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})
	defer mini.Close()
	rdb := redistest.Start(t).Client()
	var sent []any
	for _, c := range []*redis.Client{mini, rdb} {
		scope(t, c).AddHook(stopHook{&sent})
	}
	table, err := rdb.Command(t.Context()).Result()
	ok(t, err)
	compared := 0
	for name, info := range table {
		args := words(strings.ReplaceAll(name, "|", " ") + " 2 2 a b c d")
		if len(info.KeySpecs) == 0 || mini.Do(as(t, "acme"), args...).Err() != nil {
			continue
		}
		fromMini := sent
		ok(t, rdb.Do(as(t, "acme"), args...).Err())
		equal(t, fromMini, sent)
		compared++
	}
	if compared < 150 {
		t.Errorf("compared only %d commands", compared)
	}
}

func TestKeysOfOtherTypes(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	rdb, plain, text := scope(t, s.Client()), s.Client(), "pointer"
	for _, key := range []any{[]byte("\x00\xff"), 7, int64(-8), uint8(9), 1.5, float32(0.1), 1e21, uuid.New(), &text, ""} {
		ok(t, plain.Do(t.Context(), "set", key, 1).Err())
		want := "tenant:{acme}:@raw:" + stored(t, plain)[0]
		ok(t, plain.FlushAll(t.Context()).Err())
		ok(t, rdb.Do(as(t, "acme"), []byte("SET"), key, 1).Err())
		equal(t, stored(t, plain), []string{want})
		ok(t, plain.FlushAll(t.Context()).Err())
	}
}
