// Package stats sums up and prints measurements.
package stats

import (
	"math"
	"slices"
	"strconv"
)

// Median returns the middle figure.
func Median[T ~int64 | ~float64](figures []T) T {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// InTurn takes each measurement once a round, and returns the figures of each. Taking
// turns lets a change in the machine's load reach them all, and none always goes first.
func InTurn(rounds int, measurements ...func() float64) [][]float64 {
	figures := make([][]float64, len(measurements))
	for round := range rounds {
		for turn := range measurements {
			i := (round + turn) % len(measurements)
			figures[i] = append(figures[i], measurements[i]())
		}
	}
	return figures
}

// Format gives three digits, or a whole number if it has more.
func Format(x float64) string {
	decimals := 2 - math.Floor(math.Log10(math.Abs(x)))
	return strconv.FormatFloat(x, 'f', int(min(max(decimals, 0), 6)), 64)
}
