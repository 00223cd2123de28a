package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tenantcache/tenantcache/internal/redistest"
)

// tables returns a case's figures, and then its verdicts, in Markdown.
func tables(results []result) string {
	var extras []string
	for _, r := range results {
		for _, trials := range r.trials {
			for _, f := range trials[0][1:] {
				if !slices.Contains(extras, f.name) {
					extras = append(extras, f.name)
				}
			}
		}
	}
	figures := [][]string{append([]string{"Row", "Contender", results[0].median(0, "").name, "Spread", "Lead of the first"}, extras...)}
	verdicts := [][]string{{"Row", "Target", "Measured", "Met"}}
	for _, r := range results {
		for i, en := range r.entrants {
			median, spread, _ := r.summary(i, "")
			line := []string{"", en.name, median.String(), "", times(r.median(0, "").lead(median))}
			if i == 0 {
				line[0], line[4] = r.name, ""
			}
			if len(r.trials[i]) > 1 {
				line[3] = fmt.Sprintf("±%.0f%%", 100*spread)
			}
			for _, name := range extras {
				cell := ""
				if f, _, ok := r.summary(i, name); ok {
					cell = f.String()
				}
				line = append(line, cell)
			}
			figures = append(figures, line)
		}
		for _, t := range r.targets {
			if measured, met, ok := t.verdict(r); ok {
				verdicts = append(verdicts, []string{r.name, t.text, measured, map[bool]string{true: "yes", false: "**no**"}[met]})
			}
		}
	}
	if len(verdicts) == 1 {
		return markdown(figures)
	}
	return markdown(figures) + "\n" + markdown(verdicts)
}

// markdown pads the columns, so that a table reads well in a terminal too.
func markdown(lines [][]string) string {
	widths, rule := make([]int, len(lines[0])), make([]string, len(lines[0]))
	for i := range widths {
		for _, line := range lines {
			widths[i] = max(widths[i], utf8.RuneCountInString(line[i]))
		}
		rule[i] = strings.Repeat("-", widths[i])
	}
	var b strings.Builder
	for _, line := range slices.Insert(lines, 1, rule) {
		for i, cell := range line {
			fmt.Fprintf(&b, "| %-*s ", widths[i], cell)
		}
		b.WriteString("|\n")
	}
	return b.String()
}

// machine describes the hardware and the versions.
func machine(server *redistest.Server) string {
	cpu := "unknown processor"
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if m := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); m != nil {
		cpu = string(m[1])
	}
	var versions []string
	if build, ok := debug.ReadBuildInfo(); ok {
		wanted := regexp.MustCompile(`(go-redis/cache|go-redis|rueidis|rueidisaside|sturdyc|otter|ristretto|msgpack)(/v\d+)?$`)
		for _, dep := range build.Deps {
			if m := wanted.FindStringSubmatch(dep.Path); m != nil {
				versions = append(versions, m[1]+" "+dep.Version)
			}
		}
	}
	return fmt.Sprintf("%s, %d cores shared by the clients and Redis %s; %s on %s/%s.\n%s.\n", cpu, runtime.GOMAXPROCS(0),
		server.Info("redis_version"), runtime.Version(), runtime.GOOS, runtime.GOARCH, strings.Join(versions, ", "))
}

// A block is the text between <!-- bench:NAME --> and <!-- /bench:NAME -->.
type block struct{ name, text string }

func (b block) replaceIn(doc string) (string, error) {
	opening, closing := "<!-- bench:"+b.name+" -->\n", "<!-- /bench:"+b.name+" -->"
	before, rest, _ := strings.Cut(doc, opening)
	_, after, ok := strings.Cut(rest, closing)
	if !ok {
		return "", fmt.Errorf("the document lacks the lines %s and %s", strings.TrimSpace(opening), closing)
	}
	return before + opening + "\n" + b.text + "\n" + closing + after, nil
}

// publish replaces blocks of the document, and draws the chart from all that it then holds.
func publish(docPath, chartPath string, blocks ...block) error {
	data, err := os.ReadFile(docPath)
	if err != nil {
		return err
	}
	doc := string(data)
	for _, b := range blocks {
		if doc, err = b.replaceIn(doc); err != nil {
			return fmt.Errorf("%s: %w", docPath, err)
		}
	}
	return errors.Join(os.WriteFile(docPath, []byte(doc), 0o644), os.WriteFile(chartPath, []byte(chart(doc)), 0o644))
}
