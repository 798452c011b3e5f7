package job

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/memory"
)

// Every collective opens with the same exchanges, those of a barrier, and small
// reductions ride on them. So members that disagree about what they are doing still
// meet and compare signatures, and none gets further unless all have come and agree.

var (
	errBusy  = errors.New("another collective is running in this group: give each goroutine a group of its own, from Split")
	errSided = errors.New("a group with two sides has only Barrier: call Merge for one that has every collective")
)

// A team is a group's state for collectives.
type team struct {
	group    *Group
	space    fabric.Space
	me, size int
	cube     cube

	// clock is twice the number of collectives completed, plus one while one runs.
	// Whoever makes it odd owns scratch and broken.
	clock   atomic.Uint64
	scratch []uint64
	broken  *BrokenError

	doomed     atomic.Uint64              // alarm.turn, for reading without the lock
	failed     atomic.Bool                // a collective has failed on this member
	attendance atomic.Pointer[attendance] // nil until a deadline passes; set under mu

	mu      sync.Mutex // guards the rest
	alarm   alarm
	pending struct {
		turn       uint64
		send, recv fabric.Request
	}
}

func (t *team) init(g *Group, me int) {
	t.group, t.me, t.size = g, me, g.members.roster.size()
	t.cube = newCube(me, t.size)
	t.doomed.Store(never)
}

func (t *team) completed() uint64 { return t.clock.Load() / 2 }

// A call is one collective on one member. Its first failure sticks and makes later
// steps do nothing, so that algorithms need no checks.
type call struct {
	*team
	ctx       context.Context
	signature signature
	turn      uint64 // the number of collectives before it
	entered   bool   // it holds the clock

	err     error
	cause   cause // what the other members are told of err
	culprit int

	setup *subgroupSetup // nil but in the barrier of Subgroup

	// strangers lists whom the algorithm talks to off the cube, if it does.
	strangers func(me, size, root int) []int
}

func (c *call) begin(ctx context.Context, g *Group, s signature) {
	t := &g.team
	c.team, c.ctx, c.signature = t, ctx, s
	if g.sided() && s.kind() != kindBarrier && s.kind() != kindMerge {
		c.err = errSided
		return
	}
	if t.size > 1 { // a member on its own has no state to guard or break
		clock := t.clock.Load()
		if clock%2 == 1 || !t.clock.CompareAndSwap(clock, clock+1) {
			c.err = errBusy
			return
		}
		c.turn, c.entered = clock/2, true
	}
	if c.turn >= t.doomed.Load() {
		c.heedAlarm()
	} else if err := ctx.Err(); err != nil {
		c.fail(t.me, err)
	}
}

func (c *call) ok() bool { return c.err == nil }

func (c *call) fail(culprit int, err error) { c.failAs(culprit, causeOf(err), err) }

func (c *call) failAs(culprit int, why cause, err error) {
	if c.ok() {
		c.culprit, c.cause, c.err = culprit, why, err
	}
}

// refuse fails a call whose own arguments are wrong.
func (c *call) refuse(format string, args ...int) {
	values := make([]any, len(args))
	for i, arg := range args {
		values[i] = arg
	}
	c.fail(c.me, fmt.Errorf(format, values...))
}

func (c *call) checkRoot(root int) {
	if root < 0 || root >= c.size {
		c.refuse("the root is %d, and the ranks are 0 to %d", root, c.size-1)
	}
}

func (c *call) end() error {
	if c.err != nil {
		return c.endInFailure()
	}
	if c.entered {
		c.clock.Store(2 * (c.turn + 1))
	}
	return nil
}

func (c *call) send(to int, data []byte)   { c.exchange(to, data, nobody, nil) }
func (c *call) recv(from int, into []byte) { c.exchange(nobody, nil, from, into) }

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
	if to != nobody {
		send = c.space.PostSend(receiver, fabric.Tag(c.signature), data)
	}
	if from != nobody {
		// Its error may give way to an alarm, so endInFailure records what the caller is told.
		recv = c.space.Background().PostRecv(fabric.Match{From: sender, Ignore: fabric.AnyTag}, into)
	}
	c.expose(send, recv)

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
	if from != nobody {
		status, err := recv.Wait(c.ctx)
		if err != nil || signature(status.Tag) != c.signature || status.Size != len(into) {
			c.failReceive(from, status, err)
			send.Cancel()
		}
	}
	if to != nobody && !sendFirst {
		_, sendErr = send.Wait(c.ctx)
	}
	if sendErr != nil {
		c.failSend(to, sendErr)
	}
	// Both ends of a transfer get ErrFault, so the error does not say whose memory it was.
	if c.cause == causeFault && (!memory.Readable(data) || !memory.Writable(into)) {
		c.culprit = c.me
	}
}

// copy is for the caller's buffers, which may fault.
func (c *call) copy(dst, src []byte) {
	if !c.ok() {
		return
	}
	copied := memory.Copy(dst, src)
	if !copied {
		c.fail(c.me, fabric.ErrFault)
	}
}

func (c *call) peer(member int) *fabric.Peer {
	if member == nobody || !c.ok() {
		return nil
	}
	peer, err := c.group.members.peer(member)
	if err != nil {
		c.failWith(member, err)
	}
	return peer
}

// open returns once every member has begun the same collective.
func (c *call) open() {
	cube := &c.cube
	if cube.guest {
		c.exchange(cube.mate, nil, cube.mate, nil)
		return
	}
	if cube.hosts() {
		c.recv(cube.mate, nil)
	}
	for bit := 1; bit < cube.vertices; bit <<= 1 {
		c.swap(bit, nil, nil)
	}
	if cube.hosts() {
		c.send(cube.mate, nil)
	}
}

// Barrier returns once every member has called it, on both sides if there are two.
func (g *Group) Barrier(ctx context.Context) error { return g.barrier(ctx, kindBarrier) }

// barrier is a Barrier that is part of something else.
func (g *Group) barrier(ctx context.Context, kind collectiveKind) error {
	var c call
	c.begin(ctx, g, sign(kind, 0, 0, 0))
	c.open()
	return c.end()
}
