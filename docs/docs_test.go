// Package docs_test keeps the manual true: its Go is compiled, and its links lead somewhere.
package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tenantcache/tenantcache/internal/fixture"
)

func pages(t *testing.T) map[string]string {
	t.Helper()
	paths, _ := filepath.Glob("*.md")
	all := make(map[string]string)
	for _, path := range append(paths, "../README.md", "../CHANGELOG.md") {
		all[path] = read(t, path)
	}
	return all
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	fixture.Must(t, err)
	return string(text)
}

func TestEveryGoSampleIsPartOfACompiledFile(t *testing.T) {
	sample := regexp.MustCompile("(?s)(?:<!-- from: (\\S+\\.go) -->\\s*)?```go\n(.*?)```")
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	samples := 0
	for page, text := range pages(t) {
		for _, m := range sample.FindAllStringSubmatch(text, -1) {
			samples++
			if m[1] == "" {
				t.Errorf("%s: no <!-- from: FILE --> before:\n%s", page, m[2])
			} else if !strings.Contains(squeeze(read(t, "../"+m[1])), squeeze(m[2])) {
				t.Errorf("%s: %s does not hold:\n%s", page, m[1], m[2])
			}
		}
	}
	if samples == 0 {
		t.Error("found no samples")
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`)
	code := regexp.MustCompile("(?s)```.*?```")
	for page, text := range pages(t) {
		for _, m := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			target := page
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			heading := regexp.MustCompile(`(?im)^#+ ` + strings.ReplaceAll(m[2], "-", `\W+`) + `\W*$`)
			if _, err := os.Stat(target); err != nil || m[2] != "" && !heading.MatchString(read(t, target)) {
				t.Errorf("%s: %s leads nowhere", page, m[0])
			}
		}
	}
}
