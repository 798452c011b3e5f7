package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/bench/internal/stats"
)

func table(rows []row) string {
	var text strings.Builder
	text.WriteString("| Medium | Case | Cores | Rounds | Weft | libfabric | UCX | Floor | Weft ÷ better peer |\n")
	text.WriteString("|---|---|---|--:|--:|--:|--:|--:|--:|\n")
	for _, r := range rows {
		fmt.Fprintf(&text, "| %s | %s | %s | %d |", r.medium, r.title, r.cores, r.rounds())
		for _, who := range contenders {
			figure := "–"
			if slices.Contains(r.contenders(), who) {
				figure = stats.Format(r.median(who))
			}
			fmt.Fprintf(&text, " %s |", figure)
		}
		fmt.Fprintf(&text, " %.2f× |\n", r.median(weft)/r.betterPeer())
	}
	text.WriteString("\nMedians. Weft is ahead where a latency's ratio is below 1, or another's above.\n")
	return text.String()
}

func (r row) rounds() int { return len(r.figures[weft]) }

// median is in the unit that the row's title gives.
func (r row) median(who contender) float64 {
	median := stats.Median(r.figures[who])
	switch r.metric {
	case rate:
		return median / 1e6
	case bandwidth:
		return median * float64(r.size) / 1e9
	default:
		return median
	}
}

func (r row) betterPeer() float64 {
	if !slices.Contains(r.contenders(), libfabric) {
		return r.median(ucx)
	}
	if r.metric == latency {
		return min(r.median(libfabric), r.median(ucx))
	}
	return max(r.median(libfabric), r.median(ucx))
}
