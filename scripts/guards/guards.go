package main

// A guard is a rule that a promise rests on, and the edit that takes it out.
type guard struct {
	name string
	// In file, from must occur exactly once, and becomes to.
	file, from, to string
	// The setup of the fault suite, and the faults, that are to show it missing.
	setup, faults string
}

var guards = []guard{
	{
		name: "acknowledgements", // an invalidation waits for nobody
		file: "invalidation/tickets.go", from: "if !ts.acked[h.Node].covers(t.mark) {", to: "if false {",
		setup: "single", faults: "delay-subscription,silence-subscription",
	},
	{
		name: "lease", // it never runs out
		file: "invalidation/lease.go", from: "int64(now) < l.until.Load()", to: "l.until.Load() != 0",
		setup: "single", faults: "cut,stop",
	},
	{
		name: "forgotten-leases", // a new control record is trusted at once
		file: "invalidation/tickets.go", from: "ends > now {", to: "ends > now && false {",
		setup: "single", faults: "flush,hold-replies",
	},
	{
		name: "claims", // a load stores its value though its claim is gone
		file: "remote/settle.lua", from: "if old and string.sub(old, 1, 65) == token then",
		to:    "if old and string.sub(old, 1, 65) == token or #what > 7 then",
		setup: "single", faults: "delay",
	},
	{
		name: "nested-reads", // a loader's read may come from memory
		file: "cache/memory.go", from: "&& loader.Inside(ctx) {", to: "&& loader.Inside(ctx) && false {",
		setup: "single", faults: "delay-subscription,silence-subscription",
	},
	{
		name: "server-identity", // every server passes for the same one
		file: "internal/server/prelude.lua", from: "server = server .. string.sub(info, last + 1, last + 10)", to: "server = 'same'",
		setup: "single", faults: "restart",
	},
	{
		name: "era", // a read joins a load that began before an invalidation
		file: "cache/fetch.go", from: "Era: era}", to: "Era: era * 0}",
		setup: "single", faults: "delay",
	},
	{
		name: "deaf-loads", // a node with no lease joins loads that have started
		file: "cache/fetch.go", from: "Deaf: !r.leased", to: "Deaf: false",
		setup: "single", faults: "cut,stop",
	},
	{
		name: "tag-check", // an entry in Redis is good whatever its tags' stamps
		file: "remote/read.go", from: "slices.ContainsFunc(s.Entry.Tags, stamped)", to: "false && slices.ContainsFunc(s.Entry.Tags, stamped)",
		setup: "single", faults: "delay",
	},
	{
		name: "admitted-keys", // the key filter does not learn of new rows
		file: "cache/filter.go", from: "f.admitted[key] = struct{}{}", to: "",
		setup: "single", faults: "delay",
	},
	{
		name: "intents", // nobody invalidates for a writer that has died
		file: "invalidation/intent.go", from: "for i := range overdue {", to: "for i := range overdue[:0] {",
		setup: "single", faults: "kill-writer",
	},
	{
		name: "replicas", // WaitForReplicas does not wait
		file: "internal/server/script.go", from: "if c.Replicas == 0 {", to: "if true {",
		setup: "sentinel-wait", faults: "failover,switchover",
	},
}
