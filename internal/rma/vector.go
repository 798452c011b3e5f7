package rma

import (
	"errors"
	"fmt"
	"math"

	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/sys/memory"
	"github.com/weft-fabric/weft/internal/wire"
)

// MaxVector is the most bytes that one Vector changes. Its operands and expected values fit one frame.
const MaxVector = 2000

// A VectorOp is what to do to each element. The numbers are on the wire, and package fabric documents them.
type VectorOp uint8

// The operations.
const (
	Sum VectorOp = iota
	Product
	Min
	Max
	And
	Or
	Xor
	LogicalAnd
	LogicalOr
	LogicalXor
	Read
	Write
	Compare
)

// An Element is a type of number: its size in bytes, with these flags.
type Element uint8

// The flags.
const (
	Signed Element = 0x10
	Float  Element = 0x20
)

func (e Element) size() int { return int(e &^ (Signed | Float)) }

// A Vector is one operation on a run of numbers, each of which changes atomically.
type Vector struct {
	Op                 VectorOp
	Element            Element
	Offset             int64
	Operands, Expected []byte
	Old                []byte // nil unless they are wanted
}

// Length is how many bytes of the region it concerns.
func (v *Vector) Length() int { return max(len(v.Operands), len(v.Old)) }

// Check says why it can never be made, or is nil.
func (v *Vector) Check() error {
	switch n := v.Length(); {
	case v.Offset < 0:
		return fmt.Errorf("%w: the offset is %d", errs.ErrAccess, v.Offset)
	case len(v.Old) != 0 && len(v.Old) != n:
		return errors.New("give Old room for each number, or leave it empty")
	default:
		return v.check(n)
	}
}

// check is the part of Check that the target repeats.
func (v *Vector) check(n int) error {
	size, isFloat := v.Element.size(), v.Element&Float != 0
	switch {
	case size != 4 && size != 8 && (isFloat || size != 1 && size != 2) || n%size != 0 || v.Op > Compare:
		return errors.New("there is no such atomic operation")
	case n > MaxVector:
		return fmt.Errorf("%w: the atomic has %d bytes and the limit is %d: split it", errs.ErrLimit, n, MaxVector)
	case isFloat && v.Op >= And && v.Op <= Xor:
		return errors.New("a bitwise atomic needs integers")
	case v.Op == Read && len(v.Operands) != 0, v.Op != Read && len(v.Operands) != n:
		return errors.New("give one of Operands for each number, except to AtomicRead, which takes only Old")
	case v.Op == Compare && len(v.Expected) != n, v.Op != Compare && len(v.Expected) != 0:
		return errors.New("give one of Expected for each number to AtomicCompareAndSwap, and none to another operation")
	}
	return nil
}

// encode adds the request to a body that has room for it. It is not sound if the memory faults.
func (v *Vector) encode(body []byte) (kind wire.Kind, flags uint8, _ []byte, sound bool) {
	flags = uint8(v.Op)
	if len(v.Old) > 0 {
		flags |= wire.Fetches
	}
	body = wire.Extent{Offset: int(v.Offset), Length: v.Length()}.Append(append(body, byte(v.Element)))
	values := body[len(body):][:len(v.Operands)+len(v.Expected)]
	return wire.Vector, flags, body[:len(body)+len(values)], memory.Copy(values, v.Operands) && memory.Copy(values[len(v.Operands):], v.Expected)
}

func (t *Target) vector(h *wire.Header, key Key, r *wire.Reader) error {
	v := Vector{Op: VectorOp(h.Flags &^ wire.Fetches), Element: Element(r.Byte())}
	x, rest := r.Extent(), r.Rest()
	v.Operands, v.Expected = rest[:min(len(rest), x.Length)], rest[min(len(rest), x.Length):]
	if !r.Done() || v.check(x.Length) != nil {
		return errBadRequest
	}
	return t.access(&inlineAccess{
		id: h.A, needs: RemoteAtomic, extent: x, data: rest, op: v.Op, element: v.Element, fetches: h.Flags&wire.Fetches != 0,
	}, key)
}

// combine returns an element's new bits.
func (op VectorOp) combine(e Element, old, operand, expected uint64) uint64 {
	switch {
	case op == Read, op == Compare && old != expected:
		return old
	case op == Write || op == Compare:
		return operand
	case op == And:
		return old & operand
	case op == Or:
		return old | operand
	case op == Xor:
		return old ^ operand
	case e&Float != 0 && e.size() == 4:
		return uint64(math.Float32bits(compute(op, math.Float32frombits(uint32(old)), math.Float32frombits(uint32(operand)))))
	case e&Float != 0:
		return math.Float64bits(compute(op, math.Float64frombits(old), math.Float64frombits(operand)))
	case e&Signed != 0:
		unused := 64 - 8*e.size()
		return uint64(compute(op, int64(old)<<unused>>unused, int64(operand)<<unused>>unused))
	}
	return compute(op, old, operand)
}

func compute[T int64 | uint64 | float32 | float64](op VectorOp, a, b T) T {
	var truth bool
	switch op {
	case Sum:
		return a + b
	case Product:
		return a * b
	case Min, Max:
		if op == Min && b < a || op == Max && b > a {
			return b
		}
		return a
	case LogicalAnd:
		truth = a != 0 && b != 0
	case LogicalOr:
		truth = a != 0 || b != 0
	default:
		truth = (a != 0) != (b != 0)
	}
	if truth {
		return 1
	}
	return 0
}
