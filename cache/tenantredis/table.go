package tenantredis

import (
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// table holds the server's commands by lower-case name, and subcommands as
// "xgroup|create".
type table map[string]*command

// command says how to scope one command. One of refusal, keyless, container
// and rewrite is set.
type command struct {
	name      string
	refusal   string
	keyless   bool // needs no tenant, and goes as it is
	container bool // its subcommand decides
	rewrite   func(*rewriter)
	reply     replyShape
}

func (c *command) String() string { return strings.ToUpper(strings.ReplaceAll(c.name, "|", " ")) }

// harmless lists the commands without keys that neither show nor change a
// tenant's data. go-redis itself sends many of them. All others are refused.
var harmless = strings.Fields(`
	hello auth select readonly readwrite asking quit ping echo time info role command
	multi exec discard unwatch wait waitaof script|load script|exists
	client|setname client|setinfo client|maint_notifications client|getname client|id
	cluster|slots cluster|shards cluster|nodes cluster|info cluster|myid`)

// byHand covers commands whose entry in the server's table is missing a part,
// or only names a keyword to search for, which an operand could spell too.
var byHand = map[string]func(*rewriter){
	"scan":              (*rewriter).scan,
	"sort":              (*rewriter).sort,
	"sort_ro":           (*rewriter).sort,
	"xread":             (*rewriter).xread,
	"xreadgroup":        (*rewriter).xread,
	"georadius":         func(r *rewriter) { r.georadius(6) },
	"georadiusbymember": func(r *rewriter) { r.georadius(5) },
	"publish":           func(r *rewriter) { r.key(1) },
	"spublish":          func(r *rewriter) { r.key(1) },
}

// olderSpecs completes and corrects a table in the form of Redis 5, which is what
// miniredis gives although it runs newer commands.
var olderSpecs = map[string][]redis.KeySpec{
	`getdel getex delex expiretime pexpiretime lpos smismember zmscore zrandmember geosearch xautoclaim xackdel
	hrandfield hsetex hexpire hexpireat hpersist httl hpttl`: {span(1, 0, 1)},
	`copy lmove blmove`: {span(1, 1, 1)},
	`touch`:             {span(1, -1, 1)},
	`memory|usage`:      {span(2, 0, 1)},
	`lmpop zmpop sintercard zintercard zdiff zinter zunion`: {counted(1)},
	`eval evalsha eval_ro evalsha_ro blmpop bzmpop`:         {counted(2)},
	`zdiffstore zinterstore zunionstore`:                    {span(1, 0, 1), counted(2)},
}

func span(first, last, step int) redis.KeySpec {
	return redis.KeySpec{BeginSearch: "index", Index: first, FindKeys: "range", LastKey: last, KeyStep: step}
}

func counted(at int) redis.KeySpec {
	return redis.KeySpec{BeginSearch: "index", Index: at, FindKeys: "keynum", FirstKey: 1, KeyStep: 1}
}

func newTable(infos map[string]*redis.CommandInfo) table {
	t := table{}
	older := infos["get"] != nil && len(infos["get"].KeySpecs) == 0
	for name, info := range infos {
		if info != nil {
			t.add(name, describe(info, older))
		}
	}
	if older {
		for names, specs := range olderSpecs {
			for name := range strings.FieldsSeq(names) {
				t.add(name, bySpecs(specs))
			}
		}
	}
	for name, rewrite := range byHand {
		t.add(name, command{rewrite: rewrite})
	}
	for _, name := range harmless {
		t.add(name, command{keyless: true})
	}
	for name := range t {
		if parent, _, ok := strings.Cut(name, "|"); ok && !slices.Contains(harmless, parent) {
			t.add(parent, command{container: true})
		}
	}
	return t
}

func (t table) add(name string, c command) {
	c.name = strings.ToLower(name)
	c.reply = replyShapes[c.name]
	t[c.name] = &c
}

func describe(info *redis.CommandInfo, older bool) command {
	specs := info.KeySpecs
	if first, last := int(info.FirstKeyPos), int(info.LastKeyPos); older && first > 0 && !slices.Contains(info.Flags, "movablekeys") {
		if last > 0 {
			last -= first
		}
		specs = []redis.KeySpec{span(first, last, int(info.StepCount))}
	}
	switch {
	case slices.Contains(info.Flags, "admin"):
		return command{refusal: "it administers the whole server"}
	case slices.Contains(info.Flags, "pubsub"):
		return command{refusal: "it is not confined to a tenant's channels; to subscribe, use tenantredis.Subscribe"}
	case strings.HasPrefix(strings.TrimPrefix(strings.ToLower(info.Name), "_"), "ft."):
		return command{refusal: "a search index covers every tenant's keys"}
	case strings.EqualFold(info.Name, "keys"):
		return command{refusal: "it stalls the server for every tenant; use SCAN"}
	case len(specs) == 0:
		return command{refusal: "it names no keys, and so could reach every tenant"}
	}
	return bySpecs(specs)
}

func bySpecs(specs []redis.KeySpec) command {
	for _, s := range specs {
		if s.BeginSearch != "index" || s.FindKeys != "range" && s.FindKeys != "keynum" || s.KeyStep < 1 ||
			slices.Contains(s.Flags, "incomplete") || slices.Contains(s.Flags, "not_key") {
			return command{refusal: "the server cannot say for certain which of its arguments are keys"}
		}
	}
	return command{rewrite: func(r *rewriter) {
		for i := range specs {
			r.spec(&specs[i])
		}
	}}
}

// lookup returns the command that args call, unless it is refused.
func (t table) lookup(args []any) (*command, error) {
	r := rewriter{from: args}
	name := r.word(0)
	c := t[name]
	if c != nil && c.container {
		name += "|" + r.word(1)
		c = t[name]
	}
	switch {
	case r.err != nil:
		return nil, refuse("a command", r.err.Error())
	case c == nil:
		return nil, refuse(strconv.Quote((&command{name: name}).String()), "it is not in the server's command table")
	case c.refusal != "":
		return nil, refuse(c.String(), c.refusal)
	}
	return c, nil
}
