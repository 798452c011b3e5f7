package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/bench/internal/stats"
)

// A contender is a row of a table.
type contender struct {
	name     string
	baseline bool             // whether the other rows are divided by this one
	measure  func() []float64 // runs one round, and returns a figure for each column
}

// compare measures the contenders in turn, and prints their medians and the ratios of those.
func compare(rounds int, columns []string, contenders ...contender) {
	figures := make([][][]float64, len(contenders)) // by contender, column and round
	for i := range figures {
		figures[i] = make([][]float64, len(columns))
	}
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			for column, figure := range contenders[i].measure() {
				figures[i][column] = append(figures[i][column], figure)
			}
		}
	}

	header, rows := []string{fmt.Sprint("Median of ", rounds)}, make([][]string, len(contenders))
	for i, c := range contenders {
		rows[i] = []string{c.name}
	}
	addColumn := func(title string, cell func(row int) string) {
		header = append(header, title)
		for i := range rows {
			rows[i] = append(rows[i], cell(i))
		}
	}
	for column, title := range columns {
		median := func(row int) float64 { return stats.Median(figures[row][column]) }
		addColumn(title, func(row int) string { return stats.Format(median(row)) })
		for base, c := range contenders {
			if !c.baseline || median(base) == 0 {
				continue
			}
			addColumn("÷ "+c.name, func(row int) string {
				if contenders[row].baseline {
					return ""
				}
				return stats.Format(median(row)/median(base)) + "×"
			})
		}
	}
	rule := append([]string{"---"}, slices.Repeat([]string{"--:"}, len(header)-1)...)
	for _, row := range append([][]string{header, rule}, rows...) {
		fmt.Printf("| %s |\n", strings.Join(row, " | "))
	}
}
