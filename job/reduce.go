package job

import (
	"context"

	"github.com/weft-fabric/weft/internal/sys/memory"
)

const (
	// Up to smallReduction bytes, a whole vector still goes in one frame, and
	// sending it log N times costs less than twice as many steps.
	smallReduction = 16 << 10

	// A large reduction goes a slab at a time, which bounds its scratch memory. A
	// slab is at least this long, and gives each member at least ringShare.
	minSlab = 4 << 20

	// allRanks is the root of an Allreduce.
	allRanks = -1
)

// Allreduce combines every rank's in with op, and leaves the result in every rank's
// out. The two have one length on all ranks. They may be the same slice, but must
// not otherwise overlap.
//
// Every rank gets the same bits, floating point included, and so does every run with
// the same values and number of ranks.
func Allreduce[T Number](ctx context.Context, g *Group, op Op[T], in, out []T) error {
	r := reduction[T]{op: op}
	return r.runAllreduce(ctx, g, in, out)
}

// Reduce is [Allreduce] with the result on root alone. Other ranks' out is not used,
// and may be nil.
func Reduce[T Number](ctx context.Context, g *Group, root int, op Op[T], in, out []T) error {
	r := reduction[T]{op: op}
	return r.runReduce(ctx, g, root, in, out)
}

func (r *reduction[T]) runAllreduce(ctx context.Context, g *Group, in, out []T) error {
	r.root = allRanks
	r.begin(ctx, g, sign(kindAllreduce, r.op.element(), 0, len(in)))
	r.run(in, out)
	return r.end()
}

func (r *reduction[T]) runReduce(ctx context.Context, g *Group, root int, in, out []T) error {
	r.root = root
	r.begin(ctx, g, sign(kindReduce, r.op.element(), root, len(in)))
	r.checkRoot(root)
	r.run(in, out)
	return r.end()
}

type reduction[T Number] struct {
	call
	op       Op[T]
	root     int
	incoming []T // scratch for a partner's values
}

func (r *reduction[T]) wantsResult(member int) bool { return r.root == allRanks || r.root == member }

func (r *reduction[T]) run(in, out []T) {
	wanted := r.wantsResult(r.me)
	switch {
	case r.op == nil:
		r.failArgument("the Op is nil")
	case wanted && len(out) != len(in):
		r.failArgument("in has %d elements and out %d: they must have the same", len(in), len(out))
	case wanted && overlap(Bytes(in), Bytes(out)) && &in[0] != &out[0]:
		r.failArgument("in and out overlap: they must be apart, or the same slice")
	}
	switch {
	case !r.ok():
	case r.size == 1:
		r.copy(Bytes(out), Bytes(in))
	case r.needsWidening():
		r.sumWidened(r.root, valuesOf[uint16](Bytes(in)), valuesOf[uint16](Bytes(out)))
	default:
		r.reduce(in, out)
	}
}

func (r *reduction[T]) reduce(in, out []T) {
	if len(in)*sizeOf[T]() <= smallReduction {
		r.recursiveDoubling(in, r.workspace(out, 0, len(in)))
	} else {
		r.runLarge(in, out)
	}
}

// workspace sets up incoming, and returns where to build part of the result.
func (r *reduction[T]) workspace(out []T, from, count int) []T {
	if r.wantsResult(r.me) {
		r.incoming = scratch[T](r.collectiveState, count)
		return out[from : from+count]
	}
	return r.scratchWorkspace(count)
}

// scratchWorkspace is workspace in scratch memory.
func (r *reduction[T]) scratchWorkspace(count int) []T {
	both := scratch[T](r.collectiveState, 2*count)
	r.incoming = both[:count]
	return both[count:]
}

func (r *reduction[T]) runLarge(in, out []T) {
	ring := r.root == allRanks && r.suitsRing(len(in)*sizeOf[T]()/r.size)
	if ring {
		r.offCubePeers = ringNeighbours
	}
	r.synchronize()
	slab := max(minSlab, r.size*ringShare) / sizeOf[T]()
	for from := 0; from < len(in) && r.ok(); from += slab {
		count := min(slab, len(in)-from)
		if in, out := in[from:from+count], r.workspace(out, from, count); ring {
			r.ringAllreduce(in, out)
		} else {
			r.rabenseifner(in, out)
		}
	}
}

// combine puts the lower ranks' values first, so that two members who both combine
// them get the same bits.
func (r *reduction[T]) combine(out, ours, theirs []T, oursFirst bool) {
	a, b := theirs, ours
	if oursFirst {
		a, b = ours, theirs
	}
	switch {
	case !r.ok():
	case memory.InHeap(Bytes(out)) && memory.InHeap(Bytes(ours)): // theirs is scratch, or part of out
		r.op(out, a, b)
	default:
		r.guard(func() { r.op(out, a, b) })
	}
}

// addSecondary returns the values of this member's whole vertex.
func (r *reduction[T]) addSecondary(in, out []T) []T {
	if !r.cube.hasSecondary() {
		return in
	}
	r.recv(r.cube.sibling, Bytes(r.incoming))
	r.combine(out, in, r.incoming, true)
	return out
}

// recursiveDoubling takes log N steps of the whole vector. They are the same exchanges as
// in synchronize, and replace it.
func (r *reduction[T]) recursiveDoubling(in, out []T) {
	cube := &r.cube
	if cube.secondary {
		r.exchange(cube.sibling, Bytes(in), cube.sibling, Bytes(r.incoming))
		r.copy(Bytes(out), Bytes(r.incoming))
		return
	}
	in = r.addSecondary(in, out)
	for bit := 1; bit < cube.vertices; bit <<= 1 {
		r.swap(bit, Bytes(in), Bytes(r.incoming))
		r.combine(out, in, r.incoming, cube.lower(bit))
		in = out
	}
	if cube.hasSecondary() {
		r.send(cube.sibling, Bytes(out))
	}
}

// rabenseifner is Rabenseifner's algorithm: 2 log N steps that move the vector twice.
func (r *reduction[T]) rabenseifner(in, out []T) {
	cube := &r.cube
	if cube.secondary {
		r.send(cube.sibling, Bytes(in))
		if r.wantsResult(r.me) {
			r.recv(cube.sibling, Bytes(out))
		}
		return
	}
	r.halvingStep(1, r.addSecondary(in, out), out)
	if cube.hasSecondary() && r.wantsResult(cube.sibling) {
		r.send(cube.sibling, Bytes(out))
	}
}

// halvingStep shares the work with the vertex across bit, reduces this vertex's half over
// the higher bits, and puts the halves together again.
func (r *reduction[T]) halvingStep(bit int, in, out []T) {
	cube := &r.cube
	if bit == cube.vertices {
		return
	}
	ourIn, theirIn := halves(cube, bit, in)
	ourOut, theirOut := halves(cube, bit, out)
	recvBuffer := r.recvBuffer(ourIn, ourOut)
	r.swap(bit, Bytes(theirIn), Bytes(recvBuffer))
	r.combine(ourOut, ourIn, recvBuffer, cube.lower(bit))
	r.halvingStep(bit<<1, ourOut, ourOut)
	switch {
	case r.root == allRanks:
		r.swap(bit, Bytes(ourOut), Bytes(theirOut))
	case cube.distance(r.root) < bit:
		r.recv(cube.across(bit), Bytes(theirOut))
	case cube.distance(r.root) < 2*bit:
		r.send(cube.across(bit), Bytes(ourOut))
	}
}

// recvBuffer returns where to receive values that will be combined with in to make out.
// That is out itself if it is free, which keeps scratch out of the cache.
func (r *reduction[T]) recvBuffer(in, out []T) []T {
	if len(out) > 0 && &in[0] != &out[0] {
		return out
	}
	return r.incoming[:len(out)]
}

// ringAllreduce takes 2(N-1) steps, and moves the vector twice for any N.
func (r *reduction[T]) ringAllreduce(in, out []T) {
	next, previous := r.after(1), r.after(-1)
	ours := share(in, previous, r.size)
	for step := 2; step <= r.size; step++ {
		owner := r.after(-step)
		values, result := share(in, owner, r.size), share(out, owner, r.size)
		recvBuffer := r.recvBuffer(values, result)
		r.exchange(next, Bytes(ours), previous, Bytes(recvBuffer))
		r.combine(result, values, recvBuffer, false)
		ours = result
	}
	ringAllgather(&r.call, out)
}
