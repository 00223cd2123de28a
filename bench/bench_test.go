package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tenantcache/tenantcache/internal/redistest"
)

// Each trial checks its own values and tiers, so running them is the test.
func TestEveryCaseAtTinySize(t *testing.T) {
	t.Parallel()
	doc, err := os.ReadFile(docPath)
	if err != nil {
		t.Fatal(err)
	}
	for _, b := range benchmarks() {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			results := b.run(t, redistest.Start(t), options{rounds: 1, time: 100 * time.Microsecond, tiny: true})
			for _, r := range results {
				for _, target := range r.targets {
					if _, _, has := r.summary(0, target.figure); !has {
						t.Errorf("%s: no figure for %q", r.name, target.text)
					}
					if _, _, ok := target.verdict(r); !ok {
						t.Errorf("%s: no rival for %q", r.name, target.text)
					}
				}
			}
			if _, err := (block{b.name, tables(results)}).replaceIn(string(doc)); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestTrialsInTheWrongTierAreVoid(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for name, trial := range map[string]func(*env){
		"loads as Redis hits": func(e *env) { redisHits(e, doCache, roles, 4, 1, 1) },
		"local hits as Redis hits": func(e *env) {
			e.first = true
			table, list := coldNode(e, ours, roles, 4, 1, 1)
			table.warm(e, list)
			fromRedis(e, table, list, func() int { return e.share(1, len(list), table.reader(background, list)) })
		},
	} {
		e := &env{TB: t, options: options{tiny: true}, server: server, admin: server.Client()}
		e.once(entrant{trial: func(e *env) []figure { trial(e); return nil }})
		if e.doubt == "" {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestValuesHaveTheirStatedSizes(t *testing.T) {
	t.Parallel()
	for want, value := range map[int]any{100: roles.build(1), 20_000: menus.build(1)} {
		if data, err := msgpack.Marshal(value); err != nil || len(data) < want*9/10 || len(data) > want*11/10 {
			t.Errorf("%T takes %d bytes, %v; want about %d", value, len(data), err, want)
		}
	}
}

func TestPublishKeepsProseAndShowsLosses(t *testing.T) {
	t.Parallel()
	rounds := func(times ...time.Duration) (trials [][]figure) {
		for _, d := range times {
			trials = append(trials, []figure{took("Time", d)})
		}
		return trials
	}
	text := tables([]result{{
		row{"a row", []entrant{{name: "us"}, {name: "slow", class: library}, {name: "<quick>", class: library}, {name: "floor"}},
			[]target{faster(2, bestPeer), within("Time", 20, named("floor"))}},
		[][][]figure{rounds(90, 100, 130), rounds(900), rounds(150), rounds(10)},
	}})
	docFile, chartFile := filepath.Join(t.TempDir(), "doc.md"), filepath.Join(t.TempDir(), "chart.svg")
	const before, after = "# Title\n<!-- bench:x -->\n", "<!-- /bench:x -->\nAdvice.\n"
	if err := os.WriteFile(docFile, []byte(before+"old\n"+after), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := publish(docFile, chartFile, block{"unmarked", text}); err == nil {
		t.Error("a block with no markers was accepted")
	}
	if err := publish(docFile, chartFile, block{"x", text}); err != nil {
		t.Fatal(err)
	}
	if doc, _ := os.ReadFile(docFile); string(doc) != before+"\n"+text+"\n"+after {
		t.Errorf("the document is now:\n%s", doc)
	}
	for _, want := range []string{"100 ns | ±20%", "1.50x <quick> | **no**", "10x floor | yes"} {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	svg, _ := os.ReadFile(chartFile)
	if err := xml.Unmarshal(svg, new(struct{})); err != nil || !strings.Contains(string(svg), "1.50x &lt;quick&gt;") {
		t.Errorf("chart: %v\n%s", err, svg)
	}
}
