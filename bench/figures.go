package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

type unit int

const (
	nanoseconds unit = iota
	number
	byteCount
	perSecond // from here on, more is better
	percent
)

// A figure is one thing that a trial measured.
type figure struct {
	name  string
	unit  unit
	value float64
}

func took(name string, d time.Duration) figure { return figure{name, nanoseconds, float64(d)} }
func counted(name string, n int) figure        { return figure{name, number, float64(n)} }

func (f figure) per(n int) figure {
	f.value /= float64(n)
	return f
}

// lead is how many times better f is than other.
func (f figure) lead(other figure) float64 {
	if f.unit >= perSecond {
		return f.value / other.value
	}
	return other.value / f.value
}

func (f figure) String() string {
	scaled := func(step float64, names ...string) string {
		v := f.value
		for ; v >= step && len(names) > 1; names = names[1:] {
			v /= step
		}
		return digits(v) + " " + names[0]
	}
	switch f.unit {
	case nanoseconds:
		return scaled(1000, "ns", "µs", "ms", "s")
	case byteCount:
		return scaled(1024, "B", "KiB", "MiB")
	case perSecond:
		return digits(f.value) + "/s"
	case percent:
		return strconv.FormatFloat(f.value, 'f', 1, 64) + "%"
	default:
		return digits(f.value)
	}
}

// digits gives three significant digits, and at most two decimals.
func digits(v float64) string {
	switch {
	case v < 10:
		return strings.TrimSuffix(strconv.FormatFloat(v, 'f', 2, 64), ".00")
	case v < 100:
		return strings.TrimSuffix(strconv.FormatFloat(v, 'f', 1, 64), ".0")
	}
	step := math.Pow(10, math.Floor(math.Log10(v))-2)
	s := strconv.FormatFloat(math.Round(v/step)*step, 'f', 0, 64)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

func times(ratio float64) string {
	if ratio < 0.1 {
		return strconv.FormatFloat(ratio, 'f', 3, 64) + "x"
	}
	return digits(ratio) + "x"
}

// summary returns the median of an entrant's figure, and half its range as a
// share of that. The name "" means the first figure.
func (r result) summary(entrant int, name string) (median figure, spread float64, ok bool) {
	var values []float64
	for _, figures := range r.trials[entrant] {
		if i := slices.IndexFunc(figures, func(f figure) bool { return name == "" || f.name == name }); i >= 0 {
			median = figures[i]
			values = append(values, median.value)
		}
	}
	if len(values) == 0 {
		return median, 0, false
	}
	if median.value = quantile(values, 0.5); median.value != 0 {
		spread = (slices.Max(values) - slices.Min(values)) / 2 / median.value
	}
	return median, spread, true
}

func (r result) median(entrant int, name string) figure {
	f, _, _ := r.summary(entrant, name)
	return f
}

// rivals picks the entrants that a target is set against.
type rivals struct {
	text  string
	match func(entrant) bool
}

var (
	bestPeer    = rivals{"the best peer", func(en entrant) bool { return en.class != reference }}
	bestLibrary = rivals{"the best library", func(en entrant) bool { return en.class == library }}
)

func named(names ...string) rivals {
	return rivals{strings.Join(names, " and "), func(en entrant) bool { return slices.Contains(names, en.name) }}
}

// A target judges a figure of a row's first entrant, alone or against its best rival.
type target struct {
	text    string
	figure  string
	against rivals
	judge   func(own, rival figure) (measured string, met bool)
}

// verdict is not ok if -only left the rivals out.
func (t target) verdict(r result) (measured string, met, ok bool) {
	own := r.median(0, t.figure)
	if t.against.match == nil {
		measured, met = t.judge(own, figure{})
		return measured, met, true
	}
	best := 0
	for i, en := range r.entrants {
		if i > 0 && t.against.match(en) && (best == 0 || r.median(i, t.figure).lead(r.median(best, t.figure)) > 1) {
			best = i
		}
	}
	measured, met = t.judge(own, r.median(best, t.figure))
	return measured + " " + r.entrants[best].name, met, best > 0
}

func faster(factor float64, against rivals) target {
	return target{fmt.Sprintf("%gx as fast as %s", factor, against.text), "", against, func(own, rival figure) (string, bool) {
		return times(own.lead(rival)), own.lead(rival) >= factor
	}}
}

// within bounds a figure by a multiple of the rival's.
func within(name string, factor float64, against rivals) target {
	return target{fmt.Sprintf("%s within %gx that of %s", name, factor, against.text), name, against, func(own, rival figure) (string, bool) {
		return times(own.value / rival.value), own.value <= factor*rival.value
	}}
}

// bound holds a figure to a limit: a floor where more is better, else a ceiling.
func bound(text, name string, limit float64) target {
	return target{text: text, figure: name, judge: func(own, _ figure) (string, bool) {
		return own.String(), own.value == limit || own.value > limit == (own.unit >= perSecond)
	}}
}

// The counts behind these two include the process's background work.
var (
	noAllocations = bound("0 allocations", "Allocations", 0.05)
	oneRoundTrip  = bound("one round trip", "Round trips", 1.05)
)
