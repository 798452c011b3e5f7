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
	var sizes, columns []string
	cells := map[[2]string][]row{}
	for _, r := range rows {
		column := r.medium + " " + units[r.metric]
		if !slices.Contains(sizes, r.name) {
			sizes = append(sizes, r.name)
		}
		if !slices.Contains(columns, column) {
			columns = append(columns, column)
		}
		cells[[2]string{r.name, column}] = append(cells[[2]string{r.name, column}], r)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "| Size | %s | ÷ peer |\n|--:|%s\n", strings.Join(columns, " | ÷ peer | "), strings.Repeat("--:|--:|", len(columns)))
	for _, size := range sizes {
		fmt.Fprintf(&text, "| %s |", size)
		for _, column := range columns {
			cell := cells[[2]string{size, column}]
			fmt.Fprintf(&text, " %s | %s |", nearAndFar(cell, func(r row) string { return stats.Format(r.median(weft)) }), nearAndFar(cell, row.markedRatio))
		}
		text.WriteString("\n")
	}
	text.WriteString("\nMedians, with the cores near / far apart. Bold is more than 10% behind the better peer.\n")
	return text.String()
}

func nearAndFar(rows []row, show func(row) string) string {
	shown := []string{"–", "–"}
	for _, r := range rows {
		shown[slices.Index(placements, r.cores)] = show(r)
	}
	return strings.Join(shown, " / ")
}

func (r row) markedRatio() string {
	ratio := r.median(weft) / r.betterPeer()
	if r.metric == latency && ratio > 1+tolerance || r.metric != latency && ratio < 1-tolerance {
		return fmt.Sprintf("**%.2f×**", ratio)
	}
	return fmt.Sprintf("%.2f×", ratio)
}

func sizeChart(rows []row, medium string) chart.Chart {
	c := chart.Chart{Title: "Weft, libfabric and UCX on " + medium, Subtitle: "Medians of interleaved runs, with one pinned core a side and a cache in common"}
	for _, m := range []metric{latency, bandwidth} {
		panel := chart.Panel{Title: units[m], Log: m == latency}
		for _, who := range []contender{weft, libfabric, ucx} {
			series := chart.Series{Name: labels[who]}
			for _, r := range rows {
				if r.medium == medium && r.metric == m && r.cores == near {
					series.Points = append(series.Points, chart.Point{Size: r.size, Value: r.median(who)})
				}
			}
			panel.Series = append(panel.Series, series)
		}
		c.Panels = append(c.Panels, panel)
	}
	return c
}
