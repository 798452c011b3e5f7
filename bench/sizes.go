package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/bench/internal/stats"
	"github.com/weft-fabric/weft/internal/cli/chart"
)

var (
	units  = map[metric]string{latency: "latency (µs)", bandwidth: "bandwidth (GB/s)"}
	labels = map[contender]string{weft: "Weft", libfabric: "libfabric", ucx: "UCX"}
)

// tolerance is how far behind the better peer a figure may be, unmarked.
const tolerance = 0.1

// sizeTable has a line for each size, with Weft's figures and their ratios to the better peer's.
func sizeTable(rows []row) string {
	var names []string
	heads, lines := "| Size |", map[string]string{}
	for _, r := range rows {
		if !slices.Contains(names, r.name) {
			names = append(names, r.name)
		}
		if r.name == names[0] {
			heads += fmt.Sprintf(" %s %s | ÷ peer |", r.medium, units[r.metric])
		}
		ratio := r.median(weft) / r.betterPeer()
		shown := fmt.Sprintf("%.2f×", ratio)
		if r.metric == latency && ratio > 1+tolerance || r.metric != latency && ratio < 1-tolerance {
			shown = "**" + shown + "**"
		}
		lines[r.name] += fmt.Sprintf(" %s | %s |", stats.Format(r.median(weft)), shown)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n|%s\n", heads, strings.Repeat("--:|", strings.Count(heads, "|")-1))
	for _, name := range names {
		fmt.Fprintf(&text, "| %s |%s\n", name, lines[name])
	}
	text.WriteString("\nMedians. Bold is more than 10% behind the better peer.\n")
	return text.String()
}

func sizeChart(rows []row, medium string) chart.Chart {
	c := chart.Chart{Title: "Weft, libfabric and UCX on " + medium, Subtitle: "Medians of interleaved runs, with one pinned core a side"}
	for _, m := range []metric{latency, bandwidth} {
		panel := chart.Panel{Title: units[m], Log: m == latency}
		for _, who := range []contender{weft, libfabric, ucx} {
			series := chart.Series{Name: labels[who]}
			for _, r := range rows {
				if r.medium == medium && r.metric == m {
					series.Points = append(series.Points, chart.Point{Size: r.size, Value: r.median(who)})
				}
			}
			panel.Series = append(panel.Series, series)
		}
		c.Panels = append(c.Panels, panel)
	}
	return c
}
