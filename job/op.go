package job

// Integer is any integer type.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Real is any type of number that has an order.
type Real interface{ Integer | ~float32 | ~float64 }

// Number is any type that can be reduced.
type Number interface {
	Real | ~complex64 | ~complex128
}

// An Op combines a and b into out, element by element. The three have one length,
// and out may be a or b itself. It must be commutative and, up to rounding,
// associative. Programs may write their own.
type Op[T Number] func(out, a, b []T)

// Sum is the [Op] that adds. It takes a uint16 for an integer: for 16-bit floating point, use
// [SumBFloat16] or [SumFloat16].
func Sum[T Number](out, a, b []T) {
	a, b = a[:len(out)], b[:len(out)]
	// The compiler does not unroll, and the loop costs as much as the addition.
	i := 0
	for ; i+4 <= len(out); i += 4 {
		out, a, b := out[i:i+4:i+4], a[i:i+4:i+4], b[i:i+4:i+4]
		out[0] = a[0] + b[0]
		out[1] = a[1] + b[1]
		out[2] = a[2] + b[2]
		out[3] = a[3] + b[3]
	}
	for ; i < len(out); i++ {
		out[i] = a[i] + b[i]
	}
}

// Product is the [Op] that multiplies.
func Product[T Number](out, a, b []T) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = a[i] * b[i]
	}
}

// Min is the [Op] that takes the least. A NaN wins.
func Min[T Real](out, a, b []T) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = min(a[i], b[i])
	}
}

// Max is the [Op] that takes the greatest. A NaN wins.
func Max[T Real](out, a, b []T) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = max(a[i], b[i])
	}
}

// And is the [Op] that keeps the bits set on every rank.
func And[T Integer](out, a, b []T) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = a[i] & b[i]
	}
}

// Or is the [Op] that keeps the bits set on any rank.
func Or[T Integer](out, a, b []T) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = a[i] | b[i]
	}
}

// Xor is the [Op] that keeps the bits set on an odd number of ranks.
func Xor[T Integer](out, a, b []T) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = a[i] ^ b[i]
	}
}
