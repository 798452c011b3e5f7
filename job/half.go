package job

import (
	"reflect"

	"github.com/weft-fabric/weft/internal/sys/half"
)

// SumBFloat16 is the [Op] that adds bfloat16 numbers, held as their bits. A reduction that is
// given this function itself, and not one that calls it, adds in float32 and rounds once, to
// nearest with ties to even. Subnormals are kept, and any NaN in a sum is the same quiet one.
func SumBFloat16(out, a, b []uint16) { half.BFloat16.Add(out, a, b) }

// SumFloat16 is [SumBFloat16] for IEEE 754 half-precision numbers.
func SumFloat16(out, a, b []uint16) { half.Float16.Add(out, a, b) }

// Functions cannot be compared, but the addresses of their code can.
var (
	sumBFloat16Code = reflect.ValueOf(SumBFloat16).Pointer()
	sumFloat16Code  = reflect.ValueOf(SumFloat16).Pointer()
)

// element returns the type that the Op takes its values for.
func (op Op[T]) element() elementType {
	kind := reflect.TypeFor[T]().Kind()
	if kind == reflect.Uint16 {
		switch reflect.ValueOf(op).Pointer() {
		case sumBFloat16Code:
			return elementBFloat16
		case sumFloat16Code:
			return elementFloat16
		}
	}
	return elementType(kind)
}

// needsWidening reports whether the call is a 16-bit sum that its Op would round more than once.
func (c *call) needsWidening() bool {
	element := c.signature.element()
	return c.size > 2 && (element == elementBFloat16 || element == elementFloat16)
}

func (c *call) halfFormat() half.Format {
	if c.signature.element() == elementBFloat16 {
		return half.BFloat16
	}
	return half.Float16
}

// widenedSlab is how many values are summed at a time. With the scratch memory of their
// reduction, they stay within the bound for any other.
func (c *call) widenedSlab() int { return max(minSlab/2, c.size*ringShare) / sizeOf[float32]() }

func (c *call) widenedRoom(count int) []float32 {
	if count > len(c.widened) {
		c.widened = make([]float32, count)
	}
	return c.widened[:count]
}

// sumWidened is a reduction of float32 for each slab of in, and for one slab if in is empty.
func (c *call) sumWidened(root int, in, out []uint16) {
	r, format := reduction[float32]{call: *c, op: Sum[float32], root: root}, c.halfFormat()
	for from, slab := 0, c.widenedSlab(); from < max(len(in), 1) && r.ok(); from += slab {
		wide := r.widenedRoom(min(slab, len(in)-from))
		r.guard(func() { format.Widen(wide, in[from:][:len(wide)]) })
		r.reduce(wide, wide)
		if r.wantsResult(r.me) {
			r.guard(func() { format.Round(out[from:], wide) })
		}
	}
	*c = r.call
}

// sumScatterWidened is sumWidened for ReduceScatter. A slab has a part of every block.
func (c *call) sumScatterWidened(in, out []uint16) {
	r, format := reduction[float32]{call: *c, op: Sum[float32]}, c.halfFormat()
	for from, part := 0, c.widenedSlab()/c.size; from < max(len(out), 1) && r.ok(); from += part {
		count := min(part, len(out)-from)
		wide := r.widenedRoom(count * r.size)
		r.guard(func() {
			for member := range r.size {
				format.Widen(wide[member*count:], in[member*len(out)+from:][:count])
			}
		})
		sums := share(wide, r.me, r.size)
		r.reduceScatter(wide, sums)
		r.guard(func() { format.Round(out[from:], sums) })
	}
	*c = r.call
}
