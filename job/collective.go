package job

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// Every collective starts with the exchanges of a barrier, which also carry small
// reductions. So members that call different collectives still compare signatures, and
// none proceeds unless all have called the same one.

var (
	errBusy  = errors.New("another collective is running in this group: give each goroutine a group of its own, from Split")
	errSided = errors.New("a group with two sides has only Barrier: call Merge for one that has every collective")
)

// collectiveState is what a group's collectives share.
type collectiveState struct {
	group    *Group
	space    fabric.Space
	me, size int
	cube     cube

	// phase is twice the number of collectives completed, plus one while one runs.
	// Whoever makes it odd owns the rest of this block.
	phase   atomic.Uint64
	scratch []uint64
	widened []float32 // see sumWidened
	extents []extent  // see checkApart
	broken  *BrokenError

	posted postedQueue

	abortSeq atomic.Uint64                // abort.seq, for reading without the lock
	failed   atomic.Bool                  // a collective has failed on this member
	arrivals atomic.Pointer[arrivalCheck] // nil until a deadline passes; set under mu

	mu      sync.Mutex // guards the rest
	abort   abort
	pending struct {
		seq        uint64
		send, recv fabric.Request
	}
}

func (t *collectiveState) init(g *Group, me int) {
	t.group, t.me, t.size = g, me, g.members.addrs.size()
	t.cube = newCube(me, t.size)
	t.abortSeq.Store(noSeq)
	t.posted.init(g)
}

func (t *collectiveState) completed() uint64 { return t.phase.Load() / 2 }

// A call is one collective on one member. After its first failure, later steps do nothing,
// so that algorithms need no error checks.
type call struct {
	*collectiveState
	ctx       context.Context
	signature signature
	seq       uint64 // the number of collectives before it
	entered   bool   // it holds the phase
	wasPosted bool   // the queue of posted collectives runs it

	err          error
	cause        cause // what the other members are told of err
	failedMember int

	setup *subgroupSetup // nil but in the barrier of Subgroup

	// ownBlock is a copy that the next exchange makes while its messages travel.
	ownBlock struct{ dst, src []byte }

	// offCubePeers lists the algorithm's partners that are not hypercube neighbours. It may be
	// nil.
	offCubePeers func(me, size, root int) []int
}

func (c *call) begin(ctx context.Context, g *Group, s signature) {
	t := &g.coll
	c.collectiveState, c.ctx, c.signature = t, ctx, s
	if g.sided() && s.kind() != kindBarrier && s.kind() != kindMerge {
		c.err = errSided
		return
	}
	if t.size > 1 { // a member on its own has no state to guard or break
		if !c.wasPosted {
			t.posted.awaitAll(ctx)
		}
		phase := t.phase.Load()
		if phase%2 == 1 || !t.phase.CompareAndSwap(phase, phase+1) {
			c.err = errBusy
			return
		}
		c.seq, c.entered = phase/2, true
	}
	if c.seq >= t.abortSeq.Load() {
		c.failFromAbort()
	} else if err := ctx.Err(); err != nil {
		c.fail(t.me, err)
	}
}

func (c *call) ok() bool { return c.err == nil }

func (c *call) fail(failedMember int, err error) { c.failAs(failedMember, causeOf(err), err) }

func (c *call) failAs(failedMember int, why cause, err error) {
	if c.ok() {
		c.failedMember, c.cause, c.err = failedMember, why, err
	}
}

// failArgument fails a call whose own arguments are wrong.
func (c *call) failArgument(format string, args ...any) { c.fail(c.me, fmt.Errorf(format, args...)) }

func (c *call) checkRoot(root int) {
	if root < 0 || root >= c.size {
		c.failArgument("the root is %d, and the ranks are 0 to %d", root, c.size-1)
	}
}

func (c *call) end() error {
	if c.err != nil {
		return c.endInFailure()
	}
	if c.entered {
		c.phase.Store(2 * (c.seq + 1))
	}
	return nil
}

func (c *call) send(to int, data []byte)   { c.exchange(to, data, noMember, nil) }
func (c *call) recv(from int, into []byte) { c.exchange(noMember, nil, from, into) }

// swap exchanges with the member across one of the cube's edges.
func (c *call) swap(bit int, data, into []byte) {
	partner := c.cube.across(bit)
	c.exchange(partner, data, partner, into)
}

// exchange sends and receives at once, and returns when both buffers are safe.
func (c *call) exchange(to int, data []byte, from int, into []byte) {
	receiver := c.peer(to)
	sender := receiver
	if from != to {
		sender = c.peer(from)
	}
	if !c.ok() {
		return
	}
	if c.setup != nil {
		c.exchangeInParent(to, receiver, from, sender)
		return
	}
	var send, recv fabric.Request
	if to != noMember {
		send = c.space.PostSend(receiver, fabric.Tag(c.signature), data)
	}
	if from != noMember {
		// Its error may give way to an abort, so endInFailure records what the caller is told.
		recv = c.space.Background().PostRecv(fabric.Match{From: sender, Ignore: fabric.AnyTag}, into)
	}
	c.setPending(send, recv)
	if len(c.ownBlock.src) > 0 {
		c.copy(c.ownBlock.dst, c.ownBlock.src)
		c.ownBlock.src = nil
	}

	// A send from memory that faults may leave its receiver waiting, and so this member too.
	var sendErr error
	sendFirst := !memory.InHeap(data)
	if sendFirst {
		_, sendErr = send.Wait(c.ctx)
		if errors.Is(sendErr, fabric.ErrFault) {
			c.failWith(to, sendErr)
			recv.Cancel()
		}
	}
	if from != noMember {
		status, err := recv.Wait(c.ctx)
		if err != nil || signature(status.Tag) != c.signature || status.Size != len(into) {
			c.failReceive(from, status, len(into), err)
			send.Cancel()
		}
	}
	if to != noMember && !sendFirst {
		_, sendErr = send.Wait(c.ctx)
	}
	if sendErr != nil {
		c.failSend(to, sendErr)
	}
	// Both ends of a transfer get ErrFault, so the error does not say whose memory it was.
	if c.cause == causeFault && (!memory.Readable(data) || !memory.Writable(into)) {
		c.failedMember = c.me
	}
}

// copy is for the caller's buffers, which may fault.
func (c *call) copy(dst, src []byte) {
	if !c.ok() || same(dst, src) && memory.InHeap(src) {
		return
	}
	copied := memory.Copy(dst, src)
	if !copied {
		c.fail(c.me, fabric.ErrFault)
	}
}

// guard runs a function that touches the caller's buffers.
func (c *call) guard(touch func()) {
	if !c.ok() {
		return
	}
	survived := memory.Try(touch)
	if !survived {
		c.fail(c.me, fabric.ErrFault)
	}
}

func (c *call) peer(member int) *fabric.Peer {
	if member == noMember || !c.ok() {
		return nil
	}
	peer, err := c.group.members.peer(member)
	if err != nil {
		c.failWith(member, err)
	}
	return peer
}

// synchronize returns once every member has begun the same collective.
func (c *call) synchronize() {
	cube := &c.cube
	if cube.secondary {
		c.exchange(cube.sibling, nil, cube.sibling, nil)
		return
	}
	if cube.hasSecondary() {
		c.recv(cube.sibling, nil)
	}
	for bit := 1; bit < cube.vertices; bit <<= 1 {
		c.swap(bit, nil, nil)
	}
	if cube.hasSecondary() {
		c.send(cube.sibling, nil)
	}
}

// Barrier returns once every member has called it, on both sides if there are two.
func (g *Group) Barrier(ctx context.Context) error { return g.barrier(ctx, kindBarrier) }

// barrier is Barrier with the signature of the call that it is part of.
func (g *Group) barrier(ctx context.Context, kind collectiveKind) error {
	return new(call).runBarrier(ctx, g, kind)
}

func (c *call) runBarrier(ctx context.Context, g *Group, kind collectiveKind) error {
	c.begin(ctx, g, sign(kind, 0, 0, 0))
	c.synchronize()
	return c.end()
}
