package job

import "context"

// ringPart is how many bytes of each block go round the ring at a time. It bounds scratch
// memory, and keeps what has arrived in the cache until it is combined.
const ringPart = 512 << 10

// ReduceScatter combines every rank's in with op, cuts the result into Size equal blocks, and
// leaves block i in rank i's out. So in is Size times as long as out, on all ranks. out may be
// this rank's own block of in, but must not otherwise overlap it.
//
// Every run with the same values and number of ranks gets the same bits.
func ReduceScatter[T Number](ctx context.Context, g *Group, op Op[T], in, out []T) error {
	r := reduction[T]{op: op}
	return r.runReduceScatter(ctx, g, in, out)
}

func (r *reduction[T]) runReduceScatter(ctx context.Context, g *Group, in, out []T) error {
	r.begin(ctx, g, sign(kindReduceScatter, r.op.element(), 0, len(out)))
	switch {
	case r.op == nil:
		r.failArgument("the Op is nil")
	case len(in) != r.size*len(out):
		r.failArgument("in has %d elements, and needs out's %d for each of %d ranks", len(in), len(out), r.size)
	case overlap(Bytes(in), Bytes(out)) && !same(Bytes(share(in, r.me, r.size)), Bytes(out)):
		r.failArgument("in and out overlap: out must be apart, or this rank's block of in")
	}
	switch {
	case !r.ok():
	case r.size == 1:
		r.copy(Bytes(out), Bytes(in))
	case r.needsWidening():
		r.sumScatterWidened(valuesOf[uint16](Bytes(in)), valuesOf[uint16](Bytes(out)))
	default:
		r.reduceScatter(in, out)
	}
	return r.end()
}

func (r *reduction[T]) reduceScatter(in, out []T) {
	switch {
	case r.size == 2: // the ring's first exchange is that of synchronize
		r.ringReduceScatter(in, out)
	case len(out)*sizeOf[T]() >= ringShare:
		r.offCubePeers = ringNeighbours
		r.synchronize()
		r.ringReduceScatter(in, out)
	case len(in)*sizeOf[T]() <= smallReduction:
		sums := r.scratchWorkspace(len(in))
		r.recursiveDoubling(in, sums)
		r.copy(Bytes(out), Bytes(share(sums, r.me, r.size)))
	default:
		r.synchronize()
		r.recursiveHalving(in, out)
	}
}

// recursiveHalving takes log N steps, each of half as many blocks as the last.
func (r *reduction[T]) recursiveHalving(in, out []T) {
	cube := &r.cube
	if cube.secondary {
		r.send(cube.sibling, Bytes(in))
		r.recv(cube.sibling, Bytes(out))
		return
	}
	sums := r.scratchWorkspace(len(in))
	in = r.addSecondary(in, sums)
	for bit := cube.vertices / 2; bit > 0; bit >>= 1 {
		ours := blocks(&r.call, in, cube.vertex, bit)
		theirs := r.incoming[:len(ours)]
		r.swap(bit, Bytes(blocks(&r.call, in, cube.vertex^bit, bit)), Bytes(theirs))
		r.combine(blocks(&r.call, sums, cube.vertex, bit), ours, theirs, cube.lower(bit))
		in = sums
	}
	if cube.hasSecondary() {
		r.send(cube.sibling, Bytes(share(sums, cube.sibling, r.size)))
	}
	r.copy(Bytes(out), Bytes(share(sums, r.me, r.size)))
}

// ringReduceScatter takes N-1 steps for each part of out, and for one part if out is empty.
func (r *reduction[T]) ringReduceScatter(in, out []T) {
	next, previous, block := r.after(1), r.after(-1), len(out)
	for from, part := 0, ringPart/sizeOf[T](); from < max(block, 1) && r.ok(); from += part {
		count := min(part, block-from)
		spare, sums := r.scratchWorkspace(count), in[previous*block+from:][:count]
		for step := 2; step <= r.size; step++ {
			result := r.incoming
			if step == r.size {
				result = out[from:][:count]
			}
			r.exchange(next, Bytes(sums), previous, Bytes(r.incoming))
			r.combine(result, in[r.after(-step)*block+from:][:count], r.incoming, false)
			sums, r.incoming, spare = result, spare, r.incoming
		}
	}
}
