package engine

import (
	"cmp"
	"math"

	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/container/bufpool"
	"github.com/weft-fabric/weft/internal/container/slots"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/match"
	"github.com/weft-fabric/weft/internal/rma"
	"github.com/weft-fabric/weft/internal/wire"
)

// A receiver tracks the messages from one peer that have not been received.
type receiver struct {
	p      *Peer
	err    error // why no more can come
	credit credit.Receiver

	// openOn is the peer's endpoint from when it is connected until err is set, and otherwise
	// nil. So one comparison tells that a receive may simply wait for it.
	openOn *Endpoint

	fetches   int
	announced []*message // by the index of the sender's transfer
	unmatched Backlog
	warned    bool // of the budget

	lastFinished failover.Seq // follows the last frame that completes one of the peer's sends

	// See putback.go.
	taken           match.History // by receives that have ended, while earlier messages are being fetched
	deferredCancels int           // cancelled fetches that resolveCancels has yet to put back
	resolveDue      bool
}

// onMessage takes in a message that came with its bytes.
func (r *receiver) onMessage(space, tag, data uint64, body []byte) error {
	cost := credit.Cost(len(body))
	if len(body) > bufpool.MaxSize {
		return errs.Violation("it sent an oversized message")
	}
	if !r.credit.CoversPayload(cost) {
		return errOverspent
	}
	r.credit.Arrive(cost)
	r.take(space, tag, data, body)
	return nil
}

// take gives such a message, which has been paid for, to its receive or else keeps it.
func (r *receiver) take(space, tag, data uint64, body []byte) {
	p := r.p
	if r.err != nil {
		return
	}
	m, envelope := &p.e.matcher, match.Envelope{Space: space, Tag: tag, Source: p.session.Ours}
	m.order++
	receive := m.receives.Take(envelope)
	if receive != nil && receive.Value.claim == nil {
		r.noteTaken(receive.Value, envelope, m.order)
		receive.Value.receive(Status{From: p, Tag: tag, Size: len(body), Data: data}, body)
	} else {
		arrived := r.newMessage(envelope, data, len(body), credit.Cost(len(body)))
		arrived.body = p.e.host.Buffers.Clone(body)
		m.offer(arrived, receive)
	}
	r.grantCredit()
}

func readData(h *wire.Header, r *wire.Reader) uint64 {
	if h.Flags&wire.HasData == 0 {
		return 0
	}
	return r.Uint64()
}

// Expect implements rma.Inbox.
func (r *receiver) Expect() error {
	if !r.credit.CoversNotice() {
		return errOverspent
	}
	r.credit.Arrive(credit.Overhead)
	r.grantCredit()
	return nil
}

// Deliver implements rma.Inbox.
func (r *receiver) Deliver(n rma.Notice) { r.take(n.Space, n.Tag, n.Data, nil) }

// onAnnounce takes in a message whose bytes are still with its sender.
func (r *receiver) onAnnounce(h *wire.Header, body []byte) error {
	var keys [wire.MaxKeys]wire.ConnKey
	reader := wire.NewReader(body)
	data, head := readData(h, &reader), []byte(nil)
	if h.Flags&wire.HasHead != 0 {
		head = reader.Next(reader.Length())
	}
	body = reader.Rest()
	offerReader := wire.NewReader(body)
	offer := offerReader.Offer(keys[:0])
	paid := paidFor(len(head), offer)
	i, cost := slots.Index(offer.Transfer), credit.Cost(paid)
	if !reader.Done() || !offerReader.Done() || len(head) > maxHead || offer.Size > math.MaxInt-len(head) || i >= 2*bulk.MaxOutgoing || i < len(r.announced) && r.announced[i] != nil {
		return errs.Violation("it sent a malformed announcement")
	}
	if !r.credit.CoversAnnouncement() || paid > 0 && !r.credit.CoversPayload(cost) {
		return errOverspent
	}
	r.credit.Arrive(cost)
	if r.err != nil {
		return nil
	}
	e, envelope := r.p.e, match.Envelope{Space: h.A, Tag: h.B, Source: r.p.session.Ours}
	e.matcher.order++
	arrived := r.newMessage(envelope, data, len(head)+offer.Size, cost)
	arrived.transfer, arrived.headSize = offer.Transfer, uint16(len(head))
	if len(offer.Keys) == 0 {
		body = nil
	}
	if size := len(head) + len(body); size > 0 {
		arrived.body = append(append(e.host.Buffers.Get(size), head...), body...)
	}
	for len(r.announced) <= i {
		r.announced = append(r.announced, nil)
	}
	r.announced[i] = arrived
	receive := e.matcher.receives.Take(envelope)
	if h.Flags == wire.Unasked && len(offer.Keys) == 0 {
		r.p.transfers.BeginUnasked(offer)
		defer r.p.transfers.EndUnasked()
	}
	if h.Flags == wire.Unasked && receive == nil {
		arrived.stage()
	}
	e.matcher.offer(arrived, receive)
	r.grantCredit()
	return nil
}

func (r *receiver) onWithdraw(h *wire.Header) {
	i := slots.Index(h.A)
	if i >= len(r.announced) || r.announced[i] == nil || r.announced[i].transfer != h.A {
		return // it was received first
	}
	m := r.announced[i]
	r.announced[i], m.lost = nil, errs.ErrWithdrawn
	if h.Flags == wire.Fault {
		m.lost = errs.ErrRemoteFault
	}
	m.unstage()
	if m.fetch != nil {
		r.p.transfers.Interrupt(&m.fetch.incoming)
	} else if m.entry.Queued() {
		r.p.e.matcher.drop(m)
	}
}

// finishSend tells the sender of an announced message how it has ended.
func (r *receiver) finishSend(m *message, flags uint8) {
	r.p.stream.Send(wire.Header{Kind: wire.Finished, Flags: flags, A: m.transfer}, nil)
	r.lastFinished = r.p.stream.Next()
}

func (r *receiver) grantCredit() {
	if !r.credit.Low() || r.err != nil {
		return
	}
	p := r.p
	grant, ok := r.credit.Review(p.task.Now())
	if !ok {
		return
	}
	h := wire.Header{Kind: wire.Credit, A: uint64(grant.Payloads), B: uint64(grant.Announcements)}
	if grant.Tight {
		h.Flags = wire.Tight
	}
	p.stream.Send(h, nil)
	p.paths.Flush() // its sender may be stalled, and a caller who is draining a backlog never waits
	if grant.Tight && !r.warned {
		r.warned = true
		p.e.host.Log.Warn("the budget for unmatched messages is spent, so this peer's sends now wait; "+
			"post receives sooner or raise WEFT_UNMATCHED_BUDGET", "peer", p.paths.Name, "bytes", r.credit.Held())
	}
}

// stop ends what we were receiving from a peer that has ended or that we are closing.
func (r *receiver) stop(cause error) {
	p, m := r.p, &r.p.e.matcher
	if p.closer.closing {
		cause = errs.ErrClosed
	}
	r.err, r.openOn = cause, nil
	whole := r.unmatched.Messages
	for _, announced := range r.announced {
		if announced != nil {
			announced.lost = cmp.Or(announced.lost, cause)
			whole--
		}
	}
	r.announced = nil
	m.failWithin(match.Source(p.session.Ours), cause)
	// An announcement whose bytes are lost only marks a gap. With no message after it, a
	// receive from the peer fails just the same without it.
	if p.closer.closing || whole == 0 && p.e.budget.Overdrawn() {
		m.dropFrom(p)
	}
	p.rma.Target.Close()
	for x := range p.transfers.Incoming() {
		p.transfers.Interrupt(x)
	}
}
