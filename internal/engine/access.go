package engine

import (
	"cmp"
	"context"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/rma"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// A Region is memory that peers may use.
type Region struct {
	e       *Endpoint
	region  *rma.Region
	closers opQueue
	forgets []func() // of the ports that keep it registered
}

// Remappable is added to the rights of a region whose addresses may come to hold other pages while
// it is open. No message then uses its registration with a device.
const Remappable rma.Rights = 1 << 6

func reuseOf(rights rma.Rights) provider.Reuse {
	switch {
	case rights&Remappable != 0:
		return 0
	case rights&rma.RemoteRead != 0:
		return provider.ReuseToReceive | provider.ReuseToSend
	}
	return provider.ReuseToReceive
}

// Register opens buf to the peers that hold the region's key.
func (e *Endpoint) Register(buf []byte, rights rma.Rights) (*Region, error) {
	return e.RegisterAs(rma.Key{}, buf, rights)
}

// RegisterAs is Register with a numbered key.
func (e *Endpoint) RegisterAs(key rma.Key, buf []byte, rights rma.Rights) (*Region, error) {
	region, err := rma.NewRegion(key, buf, rights&^Remappable)
	e.lock()
	defer e.unlock()
	if e.closing {
		err = errs.ErrClosed
	} else if err == nil {
		err = e.domain.Add(region)
	}
	if err != nil {
		return nil, opError("register", nil, err)
	}
	r := &Region{e: e, region: region}
	for _, port := range e.host.Ports {
		if keeper, ok := port.Driver.(provider.Keeper); ok && len(buf) > 0 {
			r.forgets = append(r.forgets, keeper.Keep(buf, reuseOf(rights)))
		}
	}
	return r, nil
}

// Key returns the region's key.
func (r *Region) Key() rma.Key { return r.region.Key }

// Close returns once no peer can touch the region.
func (r *Region) Close() {
	r.e.lock()
	defer r.e.unlock()
	_, _ = r.e.run(context.Background(), r.startClose()) // it cannot fail
}

func (r *Region) startClose() *op {
	e := r.e
	e.domain.Remove(r.region)
	for _, p := range e.peers.list {
		p.rma.Target.StopServing(r.region)
	}
	for _, forget := range r.forgets {
		forget()
	}
	r.forgets = nil
	o := e.newOp(closeOp, nil, nil)
	if !r.region.InUse() {
		o.finish(nil)
		return o
	}
	r.closers.push(o)
	e.closingRegions.push(o)
	r.region.OnIdle = func() { r.closers.finishAll(nil) }
	return o
}

// Transfer reads or writes one segment of a peer's region.
func (p *Peer) Transfer(ctx context.Context, write bool, key rma.Key, segment rma.Segment) error {
	segments := []rma.Segment{segment}
	pageInSmall(write, segments)
	p.e.lock()
	defer p.e.unlock()
	_, err := p.e.run(ctx, p.out.postBatch(Foreground, &rma.Batch{Write: write, Key: key}, segments, ctx.Err()))
	return err
}

// PostTransfer starts to read or write segments of a peer's region.
func (p *Peer) PostTransfer(role Role, batch rma.Batch, segments []rma.Segment) Request {
	pageInSmall(batch.Write, segments)
	p.e.lock()
	defer p.e.unlock()
	first := !p.task.Dirty
	return p.postedAccess(p.out.postBatch(role, &batch, segments, nil), first)
}

func (p *Peer) postedAccess(o *op, first bool) Request {
	p.task.FlushSoon()
	return p.posted(o, first)
}

// pageInSmall has the caller wait for the pages of a buffer that will be copied under the lock.
// A fault is left for that copy to find.
func pageInSmall(write bool, segments []rma.Segment) {
	if len(segments) == 1 && len(segments[0].Buf) <= rma.MaxInline {
		memory.Await(segments[0].Buf, !write)
	}
}

// Atomic applies an operation to a word of a peer's region, and returns its old value.
func (p *Peer) Atomic(ctx context.Context, key rma.Key, atomic rma.Atomic) (uint64, error) {
	p.e.lock()
	defer p.e.unlock()
	status, err := p.e.run(ctx, p.out.postAtomic(key, atomic, ctx.Err()))
	return status.Data, err
}

// PostAtomic starts an Atomic, whose old value comes as its data.
func (p *Peer) PostAtomic(key rma.Key, atomic rma.Atomic) Request {
	p.e.lock()
	defer p.e.unlock()
	first := !p.task.Dirty
	return p.postedAccess(p.out.postAtomic(key, atomic, nil), first)
}

// PostVector starts an atomic operation on a run of numbers.
func (p *Peer) PostVector(key rma.Key, v rma.Vector) Request {
	invalid := v.Check()
	if invalid == nil { // as in pageInSmall
		memory.Await(v.Operands, false)
		memory.Await(v.Expected, false)
		memory.Await(v.Old, true)
	}
	p.e.lock()
	defer p.e.unlock()
	first := !p.task.Dirty
	o, refusal := p.out.newOp(atomicOp, Foreground, nil)
	o.status = Status{From: p, Len: v.Length(), Size: v.Length()}
	if err := cmp.Or(refusal, invalid); err != nil {
		p.out.finish(o, err)
	} else {
		p.out.startAccess(o, p.rma.Initiator.NewVector((*accessOp)(o), key, v))
	}
	return p.postedAccess(o, first)
}

func (s *sender) postBatch(role Role, batch *rma.Batch, segments []rma.Segment, cancelled error) *op {
	kind := readOp
	if batch.Write {
		kind = writeOp
	}
	o, refusal := s.newOp(kind, role, nil)
	o.status.From, o.status.Tag, o.status.Data = s.p, batch.Notice.Tag, batch.Notice.Data
	if err := cmp.Or(cancelled, refusal, rma.CheckBatch(segments)); err != nil {
		s.finish(o, err)
		return o
	}
	for _, segment := range segments {
		o.status.Size += len(segment.Buf)
	}
	o.status.Len = o.status.Size
	if len(segments) > rma.MaxServed {
		s.startLongBatch(o, *batch, segments)
	} else {
		s.startAccess(o, s.p.rma.Initiator.NewBatch((*accessOp)(o), batch, segments))
	}
	return o
}

func (s *sender) postAtomic(key rma.Key, atomic rma.Atomic, cancelled error) *op {
	o, refusal := s.newOp(atomicOp, Foreground, nil)
	o.status.From = s.p
	if err := cmp.Or(cancelled, refusal, rma.CheckBatch([]rma.Segment{{Offset: atomic.Offset}})); err != nil {
		s.finish(o, err)
	} else {
		s.startAccess(o, s.p.rma.Initiator.NewAtomic((*accessOp)(o), key, atomic))
	}
	return o
}

func (s *sender) startAccess(o *op, a *rma.Access) {
	o.owner = (*accessOwner)(a)
	a.Start()
	s.p.start()
}

// accessOp is an op as an rma.Request, and accessOwner an rma.Access as its owner.
type (
	accessOp    op
	accessOwner rma.Access
)

func (a *accessOp) Complete(old uint64, err error, loan *bulk.Loan) {
	if a.kind == atomicOp {
		a.status.Data = old
	}
	a.peer.out.finishAfter(loan, (*op)(a), err)
}

func (a *accessOwner) cancel(_ *op, cause error) { (*rma.Access)(a).Cancel(cause) }
