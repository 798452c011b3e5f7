package chart

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/internal/setting/bytesize"
)

// A scale places values along an axis.
type scale struct {
	place func(value float64) float64 // from 0 to 1
	ticks []float64
}

// linearScale runs from zero to a round number, in at most five steps.
func linearScale(values []float64) scale {
	most := slices.Max(append([]float64{0}, values...))
	if most == 0 {
		most = 1
	}
	step := roundUp(most / 5)
	steps := math.Ceil(most / step)
	s := scale{place: func(value float64) float64 { return value / (steps * step) }}
	for i := range int(steps) + 1 {
		s.ticks = append(s.ticks, float64(i)*step)
	}
	return s
}

// roundUp gives 1, 2 or 5 times a power of ten.
func roundUp(value float64) float64 {
	power := math.Pow10(int(math.Floor(math.Log10(value))))
	for _, digit := range []float64{1, 2, 5} {
		if value <= digit*power {
			return digit * power
		}
	}
	return 10 * power
}

// logScale spans whole powers of ten, with 2 and 5 marked too where there is room.
func logScale(values []float64) scale {
	if len(values) == 0 {
		values = []float64{1}
	}
	low := math.Floor(math.Log10(slices.Min(values)))
	high := max(math.Ceil(math.Log10(slices.Max(values))), low+1)
	s := scale{place: func(value float64) float64 { return (math.Log10(value) - low) / (high - low) }}
	for exponent := low; exponent <= high; exponent++ {
		power := math.Pow10(int(exponent))
		s.ticks = append(s.ticks, power)
		if exponent < high && high-low <= 3 {
			s.ticks = append(s.ticks, 2*power, 5*power)
		}
	}
	return s
}

// sizeScale is logarithmic, with zero just before one. It marks the sizes
// themselves, as many as fit.
func sizeScale(sizes []int) scale {
	if len(sizes) == 0 {
		sizes = []int{0}
	}
	sizes = slices.Compact(slices.Sorted(slices.Values(sizes)))
	octave := func(size float64) float64 { return math.Log2(max(size, 0.5)) }
	const padding = 0.6 // octaves at each end
	low, high := octave(float64(sizes[0]))-padding, octave(float64(sizes[len(sizes)-1]))+padding
	s := scale{place: func(size float64) float64 { return (octave(size) - low) / (high - low) }}

	for stride := 1; s.ticks == nil; stride++ {
		s.ticks = s.labelled(sizes, stride)
	}
	return s
}

// labelled returns every so many sizes from the largest down, or nil if their labels would touch.
func (s scale) labelled(sizes []int, stride int) (ticks []float64) {
	free := math.Inf(1)
	for i := len(sizes) - 1; i >= 0; i -= stride {
		at, half := s.place(float64(sizes[i]))*plotWidth, textWidth(sizeLabel(sizes[i]))/2+2
		if at+half > free {
			return nil
		}
		ticks, free = append(ticks, float64(sizes[i])), at-half
	}
	return ticks
}

// sizeLabel writes a size as the --size flag takes it: 512, 64K.
func sizeLabel(size int) string {
	return strings.NewReplacer(" ", "", "iB", "", "B", "").Replace(bytesize.Format(size))
}

// short writes a value to three digits: 0.25, 20k, 1.5M.
func short(value float64) string {
	suffix := ""
	switch {
	case value >= 1e9:
		value, suffix = value/1e9, "G"
	case value >= 1e6:
		value, suffix = value/1e6, "M"
	case value >= 1e3:
		value, suffix = value/1e3, "k"
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64) + suffix
}
