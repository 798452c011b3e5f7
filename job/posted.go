package job

import "context"

// PostAllreduce starts an [Allreduce], which advances while the program computes. Any number of
// collectives may be in flight in a group. They run in the order in which they were posted or
// called, which must be the same on every member, and may be waited for in any order.
//
// The request owns in and out until its Wait returns, which also reports bad arguments. op may
// run on another goroutine.
func PostAllreduce[T Number](g *Group, op Op[T], in, out []T) Request {
	return g.coll.posted.post(&arguments{kind: kindAllreduce, op: op, in: Bytes(in), out: Bytes(out)})
}

// PostReduce starts a [Reduce], as [PostAllreduce] describes.
func PostReduce[T Number](g *Group, root int, op Op[T], in, out []T) Request {
	return g.coll.posted.post(&arguments{kind: kindReduce, root: root, op: op, in: Bytes(in), out: Bytes(out)})
}

// PostReduceScatter starts a [ReduceScatter], as [PostAllreduce] describes.
func PostReduceScatter[T Number](g *Group, op Op[T], in, out []T) Request {
	return g.coll.posted.post(&arguments{kind: kindReduceScatter, op: op, in: Bytes(in), out: Bytes(out)})
}

// PostBarrier starts a Barrier, as [PostAllreduce] describes.
func (g *Group) PostBarrier() Request { return g.coll.posted.post(&arguments{kind: kindBarrier}) }

// PostBroadcast starts a Broadcast, as [PostAllreduce] describes.
func (g *Group) PostBroadcast(root int, data []byte) Request {
	return g.coll.posted.post(&arguments{kind: kindBroadcast, root: root, out: data})
}

// PostScatter starts a Scatter, as [PostAllreduce] describes.
func (g *Group) PostScatter(root int, all, mine []byte) Request {
	return g.coll.posted.post(&arguments{kind: kindScatter, root: root, in: all, out: mine})
}

// PostGather starts a Gather, as [PostAllreduce] describes.
func (g *Group) PostGather(root int, mine, all []byte) Request {
	return g.coll.posted.post(&arguments{kind: kindGather, root: root, in: mine, out: all})
}

// PostAllgather starts an Allgather, as [PostAllreduce] describes.
func (g *Group) PostAllgather(mine, all []byte) Request {
	return g.coll.posted.post(&arguments{kind: kindAllgather, in: mine, out: all})
}

// PostAlltoall starts an Alltoall, as [PostAllreduce] describes.
func (g *Group) PostAlltoall(in, out []byte) Request {
	return g.coll.posted.post(&arguments{kind: kindAlltoall, in: in, out: out})
}

// PostGatherv starts a Gatherv, as [PostAllreduce] describes. The request owns the list too.
func (g *Group) PostGatherv(root int, mine []byte, all [][]byte) Request {
	return g.coll.posted.post(&arguments{kind: kindGatherv, root: root, in: mine, outList: all})
}

// PostAllgatherv starts an Allgatherv, as [PostAllreduce] describes. The request owns the list too.
func (g *Group) PostAllgatherv(mine []byte, all [][]byte) Request {
	return g.coll.posted.post(&arguments{kind: kindAllgatherv, in: mine, outList: all})
}

// PostAlltoallv starts an Alltoallv, as [PostAllreduce] describes. The request owns the lists too.
func (g *Group) PostAlltoallv(in, out [][]byte) Request {
	return g.coll.posted.post(&arguments{kind: kindAlltoallv, inList: in, outList: out})
}

// arguments are those of a posted collective. A closure would be simpler, but would allocate.
type arguments struct {
	kind            collectiveKind
	root            int
	op              reducer // nil but in a reduction
	in, out         []byte
	inList, outList [][]byte
}

// A reducer is an [Op] of any element type.
type reducer interface {
	runPosted(ctx context.Context, g *Group, a *arguments) error
}

func (op Op[T]) runPosted(ctx context.Context, g *Group, a *arguments) error {
	r := reduction[T]{call: call{wasPosted: true}, op: op}
	in, out := valuesOf[T](a.in), valuesOf[T](a.out)
	switch a.kind {
	case kindReduce:
		return r.runReduce(ctx, g, a.root, in, out)
	case kindReduceScatter:
		return r.runReduceScatter(ctx, g, in, out)
	}
	return r.runAllreduce(ctx, g, in, out)
}

func (a *arguments) run(ctx context.Context, g *Group) error {
	if a.op != nil {
		return a.op.runPosted(ctx, g, a)
	}
	c := call{wasPosted: true}
	switch a.kind {
	case kindBroadcast:
		return c.runBroadcast(ctx, g, a.root, a.out)
	case kindScatter:
		return c.runScatter(ctx, g, a.root, a.in, a.out)
	case kindGather:
		return c.runGather(ctx, g, a.root, a.in, a.out)
	case kindAllgather:
		return c.runAllgather(ctx, g, kindAllgather, a.in, a.out)
	case kindAlltoall:
		return c.runAlltoall(ctx, g, a.in, a.out)
	case kindGatherv:
		return c.runGatherv(ctx, g, a.root, a.in, a.outList)
	case kindAllgatherv:
		return c.runAllgatherv(ctx, g, a.in, a.outList)
	case kindAlltoallv:
		return c.runAlltoallv(ctx, g, a.inList, a.outList)
	}
	return c.runBarrier(ctx, g, kindBarrier)
}
