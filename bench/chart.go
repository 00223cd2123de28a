package main

import (
	"fmt"
	"html"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// chartLine matches a heading, or the verdict on a target made by faster.
var chartLine = regexp.MustCompile(`(?m)^#+ (.+)$|^\| (.+?) +\| ([\d.]+)x as fast as .+? \| ([\d.,]+)x (.+?) +\| (\S+) +\|$`)

// chart draws each speed ratio of the document as a bar from 1x, on a
// logarithmic scale, with a tick at its target.
func chart(doc string) string {
	const width, left, decade, top, step = 960, 290, 130, 84, 18
	x := func(ratio string) float64 {
		v, _ := strconv.ParseFloat(strings.ReplaceAll(ratio, ",", ""), 64) // chartLine admits only numbers
		return left + decade*(1+math.Log10(min(max(v, 0.1), 1000)))
	}
	var bars strings.Builder
	y, heading := top, ""
	for _, m := range chartLine.FindAllStringSubmatch(doc, -1) {
		if m[1] != "" {
			heading = m[1]
			continue
		}
		if heading != "" {
			y += step + 6
			fmt.Fprintf(&bars, `<text x="12" y="%d" font-weight="bold">%s</text>`+"\n", y, html.EscapeString(heading))
			heading = ""
		}
		y += step
		one, goal, got, colour := x("1"), x(m[3]), x(m[4]), "#2b6cb0"
		if m[6] != "yes" {
			colour = "#dd6b20"
		}
		fmt.Fprintf(&bars, `<text x="24" y="%d">%s</text><rect x="%.1f" y="%d" width="%.1f" height="12" fill="%s"/>`,
			y, html.EscapeString(m[2]), min(one, got), y-10, max(math.Abs(got-one), 1), colour)
		fmt.Fprintf(&bars, `<path d="M%.1f %dv16" stroke="#000" stroke-width="2"/><text x="%.1f" y="%d">%sx %s</text>`+"\n",
			goal, y-12, max(one, goal, got)+6, y, m[4], html.EscapeString(m[5]))
	}

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="#1a202c">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="26" font-size="16" font-weight="bold">How many times as fast tenantcache is as the contender named</text>
<text x="12" y="46">The black tick is the target. Blue bars meet it and orange bars miss it. A bar that points left of 1x is slower.</text>
`, width, y+step)
	for _, ratio := range []string{"0.1", "1", "10", "100", "1,000"} {
		fmt.Fprintf(&svg, `<path d="M%.1f %dV%d" stroke="#e2e8f0"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle">%sx</text>`+"\n",
			x(ratio), top, y+6, top-6, ratio)
	}
	return svg.String() + bars.String() + "</svg>\n"
}
