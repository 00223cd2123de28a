package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

// output is the only way to the terminal. Results go to standard output, as
// text or JSON; everything else goes to standard error, as text.
type output struct {
	json     bool
	printed  bool
	warnings []string
	writeErr error
}

// A report is a result, whose exported fields are its JSON.
type report interface {
	// lines gives it as text. Tabs part the cells of a table.
	lines() []string
}

func (o *output) print(r report) {
	o.printed = true
	if o.json {
		o.printJSON(r)
		return
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, line := range r.lines() {
		_, err := fmt.Fprintln(table, harmless(line))
		o.writeErr = cmp.Or(o.writeErr, err)
	}
	o.writeErr = cmp.Or(o.writeErr, table.Flush())
}

func (o *output) printJSON(v any) {
	data, err := json.Marshal(v)
	if err == nil {
		_, err = fmt.Println(harmless(string(data)))
	}
	o.writeErr = cmp.Or(o.writeErr, err)
}

func (o *output) note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, harmless(fmt.Sprintf(format, args...)))
}

// warn is note, and keeps the text for the result's JSON.
func (o *output) warn(format string, args ...any) {
	o.warnings = append(o.warnings, fmt.Sprintf(format, args...))
	o.note("warning: "+format, args...)
}

func (o *output) fail(err error) {
	o.note("error: %s", explain(err))
	if o.json && !o.printed {
		o.printJSON(map[string]string{"error": explain(err)})
	}
}

// harmless escapes, as JSON does, each character that a terminal would act on
// or not show. Tabs stay, for tables: text has quoted those of names.
func harmless(s string) string {
	var b strings.Builder
	for _, r := range s {
		if strconv.IsGraphic(r) || r == '\t' {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// text returns a name as it is, or quoted if it could be misread.
func text[S ~string](name S) string {
	s := string(name)
	if s == "" || !utf8.ValidString(s) || strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) || r == ' ' || r == '"' }) {
		return strconv.Quote(s)
	}
	return s
}

func list(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = text(name)
	}
	return strings.Join(quoted, ", ")
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}

// Redis repeats the arguments of a command that it does not know, AUTH too.
var echoedArguments = regexp.MustCompile(`,? with args beginning with:.*`)

// explain returns an error's text on one line, without any password.
func explain(err error) string {
	s := err.Error()
	// A URL in the wrong place is quoted by the flag parser.
	for _, arg := range os.Args[1:] {
		if _, rest, ok := strings.Cut(arg, "://"); ok && mayHoldPassword(rest) {
			s = strings.NewReplacer(rest, "...", strings.Trim(strconv.Quote(rest), `"`), "...").Replace(s)
		}
	}
	return strings.Join(strings.Fields(echoedArguments.ReplaceAllString(s, "")), " ")
}

func mayHoldPassword(url string) bool {
	return strings.Contains(url, "@") || strings.Contains(url, "password=")
}

// A span is a duration: milliseconds in JSON, rounded in text.
type span time.Duration

func (d span) MarshalJSON() ([]byte, error) {
	return json.Marshal(float64(time.Duration(d).Microseconds()) / 1000)
}

func (d span) String() string {
	switch exact := time.Duration(d); {
	case exact.Abs() >= 10*time.Second:
		return exact.Round(time.Second).String()
	case exact.Abs() >= 10*time.Millisecond:
		return exact.Round(time.Millisecond).String()
	default:
		return exact.Round(10 * time.Microsecond).String()
	}
}

func micros(n int64) span { return span(time.Duration(n) * time.Microsecond) }
