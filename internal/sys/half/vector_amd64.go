package half

import "golang.org/x/sys/cpu"

var hasVectors = cpu.X86.HasAVX2 && cpu.X86.HasF16C

// inVectors returns how many of count values the assembly takes. Each method below handles
// that many from the start of slices of one length, and returns the number.
func inVectors(count int) int {
	if !hasVectors {
		return 0
	}
	return count &^ 7
}

func (f Format) widenVectors(out []float32, in []uint16) int {
	count := inVectors(len(in))
	switch {
	case count == 0:
	case f == BFloat16:
		widenBFloat16(&out[0], &in[0], count)
	default:
		widenFloat16(&out[0], &in[0], count)
	}
	return count
}

func (f Format) roundVectors(out []uint16, in []float32) int {
	count := inVectors(len(in))
	switch {
	case count == 0:
	case f == BFloat16:
		roundBFloat16(&out[0], &in[0], count)
	default:
		roundFloat16(&out[0], &in[0], count)
	}
	return count
}

func (f Format) addVectors(out, a, b []uint16) int {
	count := inVectors(len(out))
	switch {
	case count == 0:
	case f == BFloat16:
		addBFloat16(&out[0], &a[0], &b[0], count)
	default:
		addFloat16(&out[0], &a[0], &b[0], count)
	}
	return count
}

// For these, count is a positive multiple of 8.

//go:noescape
func widenBFloat16(out *float32, in *uint16, count int)

//go:noescape
func widenFloat16(out *float32, in *uint16, count int)

//go:noescape
func roundBFloat16(out *uint16, in *float32, count int)

//go:noescape
func roundFloat16(out *uint16, in *float32, count int)

//go:noescape
func addBFloat16(out, a, b *uint16, count int)

//go:noescape
func addFloat16(out, a, b *uint16, count int)
