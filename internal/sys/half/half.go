// Package half converts and adds 16-bit floating-point numbers, held as their bits.
//
// Rounding is to nearest, with ties to even, and subnormals are kept. Every NaN is rounded
// to one quiet NaN, since processors differ in which NaN an addition gives.
package half

import "math"

// A Format is a layout of 16 bits.
type Format uint8

// The formats.
const (
	BFloat16 Format = iota + 1 // the upper half of a float32
	Float16                    // IEEE 754 binary16
)

// Widen converts in, exactly. out is at least as long.
func (f Format) Widen(out []float32, in []uint16) {
	out = out[:len(in)]
	for i := f.widenVectors(out, in); i < len(in); i++ {
		out[i] = f.widen(in[i])
	}
}

// Round converts in. out is at least as long.
func (f Format) Round(out []uint16, in []float32) {
	out = out[:len(in)]
	for i := f.roundVectors(out, in); i < len(in); i++ {
		out[i] = f.round(in[i])
	}
}

// Add sets out to the rounded sums of a and b, either of which may be out itself.
func (f Format) Add(out, a, b []uint16) {
	a, b = a[:len(out)], b[:len(out)]
	for i := f.addVectors(out, a, b); i < len(out); i++ {
		out[i] = f.round(f.widen(a[i]) + f.widen(b[i]))
	}
}

// These are bits of a float32.
const (
	signBit  = 1 << 31
	infinity = 0xff << 23

	float16Rebias   = (127 - 15) << 23 // the difference of the exponents' biases
	float16Normal   = (127 - 14) << 23 // the least normal float16
	float16Overflow = (127 + 16) << 23 // 65536, which is past the greatest
)

func (f Format) widen(bits uint16) float32 {
	if f == BFloat16 {
		return math.Float32frombits(uint32(bits) << 16)
	}
	sign, size := uint32(bits&0x8000)<<16, uint32(bits&0x7fff)
	switch {
	case size >= 0x7c00:
		size = size<<13 | infinity
	case size >= 0x0400:
		size = size<<13 + float16Rebias
	default:
		size = math.Float32bits(float32(size) * 0x1p-24)
	}
	return math.Float32frombits(sign | size)
}

func (f Format) round(value float32) uint16 {
	bits := math.Float32bits(value)
	sign, size := uint16(bits&signBit>>16), bits&^signBit
	switch {
	case f == BFloat16 && size > infinity:
		return 0x7fc0
	case f == BFloat16:
		return shiftToEven(bits, 16)
	case size > infinity:
		return 0x7e00
	case size >= float16Overflow:
		return sign | 0x7c00
	case size >= float16Normal:
		return sign | shiftToEven(size-float16Rebias, 13)
	}
	// Floats from 0.5 up are 2^-24 apart, as subnormals are, so this addition does the rounding.
	return sign | uint16(math.Float32bits(math.Float32frombits(size)+0.5))
}

// shiftToEven drops low bits. A carry goes into the exponent, which is right up to infinity.
func shiftToEven(bits uint32, by uint) uint16 {
	return uint16((bits + 1<<(by-1) - 1 + bits>>by&1) >> by)
}
