package engine

import (
	"context"
	"errors"
	"log/slog"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/handshake"
	"github.com/weft-fabric/weft/internal/match"
	"github.com/weft-fabric/weft/internal/rma"
	"github.com/weft-fabric/weft/internal/schedule"
)

// A Peer is one conversation with another endpoint. It holds the parts, and starts and ends them.
type Peer struct {
	e    *Endpoint
	err  error // why it ended
	ring *conn // the established connection that is one, if any

	session handshake.Session // Ours is the source that its messages are matched by
	task    schedule.Task
	out     sender
	in      receiver
	stream  failover.Stream
	paths   failover.Paths

	transfers bulk.Transfers
	rma       rma.Session
	closer    closer
	drain     peerDrain
	loss      loss
	failures  Failures

	connects opQueue
	cameToUs bool // it connected to us of its own accord
	offered  bool // and has been offered to Accept
	done     chan struct{}
}

func (e *Endpoint) newPeer(addr address.Address) *Peer {
	p := &Peer{e: e, done: make(chan struct{})}
	p.task = schedule.Task{Loop: &e.loop, Flusher: (*peerEvents)(p), Due: schedule.Never}
	p.out = sender{p: p, credit: credit.NewSender(true)}
	p.in = receiver{p: p, credit: credit.NewReceiver(e.budget)}
	p.closer.p, p.loss.p = p, p
	p.paths.Init(&e.host, &p.stream, &p.task, (*peerEvents)(p), addr)
	p.transfers.Init(&e.bulk, &p.in.credit, &e.host, &p.stream, &p.paths, &p.task)
	p.rma.Init(&e.domain, &e.host, &p.stream, &p.paths, &p.transfers, &p.task)
	p.rma.CarryNotices(&p.out.credit, &p.in)
	e.peers.add(p)
	return p
}

// Endpoint returns the peer's owner.
func (p *Peer) Endpoint() *Endpoint { return p.e }

// String returns the peer's short name.
func (p *Peer) String() string { return p.paths.Name }

// Done is closed when the peer has ended.
func (p *Peer) Done() <-chan struct{} { return p.done }

// Addr returns the peer's address.
func (p *Peer) Addr() address.Address {
	p.e.lock()
	defer p.e.unlock()
	return p.paths.Connector.Addr
}

// EagerLimit is the longest message that now goes with its bytes.
func (p *Peer) EagerLimit() int {
	p.e.lock()
	defer p.e.unlock()
	return p.paths.EagerLimit
}

// Err says why the peer ended, or is nil.
func (p *Peer) Err() error {
	p.e.lock()
	defer p.e.unlock()
	if p.err == nil {
		return nil
	}
	receiptFor(p, Foreground, p.err).handOver()
	return opError("peer", p, p.err)
}

func (p *Peer) id() provider.ID { return p.paths.Connector.Addr.ID }

// flush sends all that the peer has ready, most urgent first.
func (p *Peer) flush() {
	if p.in.resolveDue {
		p.in.resolveIfCheap()
	}
	p.stream.SendKept()
	p.out.sendQueued()
	p.rma.Initiator.Flush()
	p.transfers.Flush()
	if p.out.corked.line.Len() > 0 && !p.transfers.UnaskedBacklog() {
		p.out.uncork()
		p.transfers.Flush()
	}
	if p.closer.closing && p.err == nil {
		p.closer.advance()
	}
	p.paths.Flush()
}

// tick runs the peer's timers.
func (p *Peer) tick() {
	p.task.Due = schedule.Never
	if p.in.resolveDue {
		p.in.resolveCancels()
	}
	p.paths.Tick()
	if p.closer.closing {
		p.task.FlushSoon()
	}
}

// onAck takes in the acknowledgement that every frame carries.
func (p *Peer) onAck(low uint32) error {
	err := p.stream.OnAck(low)
	if p.closer.closing {
		p.task.FlushSoon()
	}
	if p.out.flushes.line.Len() > 0 && !p.closer.theyAreClosing {
		p.out.finishFlushes(p.stream.Acked())
	}
	return err
}

// check ends the peer if a part says that it has broken the protocol.
func (p *Peer) check(violation error) {
	if violation != nil {
		p.end(errs.Lost(violation))
	}
}

// end finishes the conversation and every operation in it. Messages that arrived
// whole stay where they are, to be received.
func (p *Peer) end(cause error) {
	if p.err != nil {
		return
	}
	e, conns := p.e, p.paths.Conns
	p.err, p.ring, p.task.Due = cause, nil, schedule.Never
	e.peers.remove(p)
	p.paths.Close()
	for _, c := range conns {
		p.rma.ConnClosed(c)
	}
	unconfirmed := p.stream.End(p.out.lastMessage)
	p.out.refuse(cause)
	p.out.abandon(cause)
	p.out.flushes.finishAll(cause)
	p.in.stop(cause)
	p.in.credit.Close(p.remains())
	p.connects.finishAll(cause)
	if p.in.unmatched.Messages > 0 {
		e.peers.ended[p.id()] = p
	}
	e.dropFreeLists()
	e.totals.Add(p.paths.Counts())
	if errors.Is(cause, errs.ErrPeerLost) {
		e.peersLost++
	}
	p.loss.end(unconfirmed)

	level := slog.LevelInfo
	if errors.Is(cause, errs.ErrPeerLost) || errors.Is(cause, errs.ErrAuth) || errors.Is(cause, errs.ErrNoProvider) {
		level = slog.LevelWarn
	}
	e.host.Log.Log(context.Background(), level, "peer ended", "peer", p.paths.Name, "reason", cause)
	p.closer.waiters.finishAll(nil)
	close(p.done)
	if p.cameToUs {
		e.drain.clients--
		e.finishDrainIfIdle()
	}
	p.task.FlushSoon()
}

// release frees what an ended peer grew to hold, since Accept or the program may keep it
// for long. It waits for the end of the pass, as end's callers may be using these.
func (p *Peer) release() {
	p.out.queued, p.out.corked, p.out.flushes, p.connects, p.closer.waiters = opQueue{}, opQueue{}, opQueue{}, opQueue{}, opQueue{}
	p.in.taken = match.History{}
	p.transfers.Release()
	p.rma.Release()
}

// remains is an upper bound on the memory that the peer takes once it is released.
func (p *Peer) remains() int {
	const peerSize, pathSize, railSize = 3584, 1 << 10, 256
	return peerSize + p.paths.Listed()*pathSize + len(p.paths.Connector.Addr.Rails)*railSize + 4*len(p.err.Error())
}

// peerEvents is a Peer as the parts below see it: their failover.Owner and schedule.Flusher.
type peerEvents Peer

func (v *peerEvents) Flush(full bool) {
	switch p := (*Peer)(v); {
	case !full:
		p.paths.Flush()
	case p.err == nil:
		p.flush()
	default:
		p.release()
	}
}

func (v *peerEvents) Dial(port *failover.Port, local, remote provider.Rail) (*failover.Conn, error) {
	to := &v.paths.Connector.Addr
	c := v.e.newConn(port, handshake.Dial(v.e.host.Addr.ID, to.ID, to.Secret[:], v.e.terms()))
	c.peer = (*Peer)(v)
	return &c.Conn, c.dial(local, remote)
}

func (v *peerEvents) Abandon(c *failover.Conn) bool {
	if c.Closed() {
		v.rma.ConnClosed(c)
	}
	return v.transfers.Abandon(c)
}

func (v *peerEvents) Changed(path failover.PathInfo) {
	for _, w := range v.e.watchers {
		w.tell(PathEvent{Peer: (*Peer)(v), Path: path})
	}
}

func (v *peerEvents) Transfers() (incoming, outgoing int) { return v.transfers.Len() }
func (v *peerEvents) End(cause error)                     { (*Peer)(v).end(cause) }
