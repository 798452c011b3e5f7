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

// Format gives three digits, or a whole number if it has more.
func Format(x float64) string {
	decimals := 2 - math.Floor(math.Log10(math.Abs(x)))
	return strconv.FormatFloat(x, 'f', int(min(max(decimals, 0), 6)), 64)
}
