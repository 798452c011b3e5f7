package job

import (
	"fmt"
	"reflect"

	"github.com/weft-fabric/weft/fabric"
)

// A signature is what the members of a collective must agree on. It is the tag of
// all the collective's messages, so checking it costs nothing. From the top, it has
// 4 bits of kind, 5 of element type, 20 of root and 35 of length.
type signature fabric.Tag

const (
	lengthBits, rootBits, elementBits = 35, 20, 5

	rootShift    = lengthBits
	elementShift = rootShift + rootBits
	kindShift    = elementShift + elementBits
)

type collectiveKind uint8

const (
	kindBarrier collectiveKind = iota
	kindBroadcast
	kindGather
	kindAllgather
	kindReduce
	kindAllreduce
	kindAlltoall
	kindSplit
	kindSubgroup
	kindMerge
	kindAccept
	kindConnect
	kindSpawn
	kindReduceScatter

	// kindExtended stands on the wire for the kinds from firstExtended up. They have no
	// element type, so that field tells them apart.
	kindExtended collectiveKind = 14

	// kindAbort takes the place of a message that will not come. Its root is the
	// member the one that failed, and its length the cause.
	kindAbort collectiveKind = 15

	firstExtended collectiveKind = 16
)

const (
	kindScatter = firstExtended + iota
	kindGatherv
	kindAllgatherv
	kindAlltoallv
)

var kindNames = [firstExtended + 1<<elementBits]string{
	"barrier", "broadcast", "gather", "allgather", "reduce", "allreduce", "alltoall", "split", "subgroup", "merge", "accept", "connect", "spawn", "reduce-scatter",
	kindScatter: "scatter", "gatherv", "allgatherv", "alltoallv",
}

// An elementType is a [reflect.Kind], or one of the two that Go lacks.
type elementType reflect.Kind

const (
	elementBFloat16 elementType = 30
	elementFloat16  elementType = 31
)

func (e elementType) String() string {
	switch e {
	case elementBFloat16:
		return "bfloat16"
	case elementFloat16:
		return "float16"
	}
	return reflect.Kind(e).String()
}

func sign(kind collectiveKind, element elementType, root, length int) signature {
	if kind >= firstExtended {
		kind, element = kindExtended, elementType(kind-firstExtended)
	}
	return signature(kind)<<kindShift | signature(element)<<elementShift |
		signature(root)%(1<<rootBits)<<rootShift | signature(length)%(1<<lengthBits)
}

func (s signature) kind() collectiveKind {
	kind := collectiveKind(s >> kindShift)
	if kind == kindExtended {
		return firstExtended + collectiveKind(s.element())
	}
	return kind
}

func (s signature) element() elementType { return elementType(s >> elementShift % (1 << elementBits)) }
func (s signature) root() int            { return int(s >> rootShift % (1 << rootBits)) }
func (s signature) length() int          { return int(s % (1 << lengthBits)) }

func (s signature) String() string {
	name := kindNames[s.kind()]
	switch s.kind() {
	case kindBroadcast, kindGather, kindScatter:
		return fmt.Sprintf("%s of %d bytes with root %d", name, s.length(), s.root())
	case kindAllgather, kindAlltoall:
		return fmt.Sprintf("%s of %d bytes a rank", name, s.length())
	case kindReduce:
		return fmt.Sprintf("%s of [%d]%v with root %d", name, s.length(), s.element(), s.root())
	case kindAllreduce:
		return fmt.Sprintf("%s of [%d]%v", name, s.length(), s.element())
	case kindReduceScatter:
		return fmt.Sprintf("%s of [%d]%v a rank", name, s.length(), s.element())
	case kindGatherv, kindAllgatherv, kindAlltoallv:
		if s.length() > 0 { // only in a group of two
			name = fmt.Sprintf("%s of %d bytes between the ranks", name, s.length())
		}
		if s.kind() == kindGatherv {
			return fmt.Sprintf("%s with root %d", name, s.root())
		}
	}
	return name
}
