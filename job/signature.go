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

	// kindAbort takes the place of a message that will not come. Its root is the
	// member the one that failed, and its length the cause.
	kindAbort collectiveKind = 15
)

var kindNames = [16]string{"barrier", "broadcast", "gather", "allgather", "reduce", "allreduce", "alltoall", "split", "subgroup", "merge", "accept", "connect", "spawn"}

func sign(kind collectiveKind, element reflect.Kind, root, length int) signature {
	return signature(kind)<<kindShift | signature(element)<<elementShift |
		signature(root)%(1<<rootBits)<<rootShift | signature(length)%(1<<lengthBits)
}

func (s signature) kind() collectiveKind { return collectiveKind(s >> kindShift) }
func (s signature) element() reflect.Kind {
	return reflect.Kind(s >> elementShift % (1 << elementBits))
}
func (s signature) root() int   { return int(s >> rootShift % (1 << rootBits)) }
func (s signature) length() int { return int(s % (1 << lengthBits)) }

func (s signature) String() string {
	name := kindNames[s.kind()]
	switch s.kind() {
	case kindBroadcast, kindGather:
		return fmt.Sprintf("%s of %d bytes with root %d", name, s.length(), s.root())
	case kindAllgather, kindAlltoall:
		return fmt.Sprintf("%s of %d bytes a rank", name, s.length())
	case kindReduce:
		return fmt.Sprintf("%s of [%d]%v with root %d", name, s.length(), s.element(), s.root())
	case kindAllreduce:
		return fmt.Sprintf("%s of [%d]%v", name, s.length(), s.element())
	}
	return name
}
