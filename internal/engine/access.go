package engine

import (
	"cmp"
	"context"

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
}

// Register opens buf to the peers that hold the region's key.
func (e *Endpoint) Register(buf []byte, rights rma.Rights) (*Region, error) {
	region, err := rma.NewRegion(buf, rights)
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
	return &Region{e: e, region: region}, nil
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
	_, err := p.e.run(ctx, p.out.postBatch(write, key, segments, ctx.Err()))
	return err
}

// PostTransfer starts to read or write segments of a peer's region.
func (p *Peer) PostTransfer(write bool, key rma.Key, segments []rma.Segment) Request {
	pageInSmall(write, segments)
	p.e.lock()
	defer p.e.unlock()
	first := !p.task.Dirty
	o := p.out.postBatch(write, key, segments, nil)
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
	o := p.out.postAtomic(key, atomic, ctx.Err())
	p.e.await(ctx, o)
	old := o.value
	_, err := o.outcome()
	return old, err
}

func (s *sender) postBatch(write bool, key rma.Key, segments []rma.Segment, cancelled error) *op {
	// A write on a provider that can write directly will have a lease, and register nothing here.
	if c := s.p.paths.Primary; write && len(segments) == 1 && c != nil && c.Preparer != nil && c.Writer == nil {
		defer s.p.prepare(segments[0].Buf).undo()
	}
	kind, needs := readOp, rma.RemoteRead
	if write {
		kind, needs = writeOp, rma.RemoteWrite
	}
	o, refusal := s.newOp(kind, Foreground, nil)
	o.status.From = s.p
	if err := cmp.Or(cancelled, refusal, rma.CheckBatch(segments)); err != nil {
		s.finish(o, err)
		return o
	}
	a := s.p.rma.Initiator.NewBatch((*accessOp)(o), needs, key, segments)
	o.status.Len, o.status.Size = a.Size(), a.Size()
	s.startAccess(o, a)
	return o
}

func (s *sender) postAtomic(key rma.Key, atomic rma.Atomic, cancelled error) *op {
	o, refusal := s.newOp(atomicOp, Foreground, nil)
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
	a.value = old
	a.peer.out.finishAfter(loan, (*op)(a), err)
}

func (a *accessOwner) cancel(_ *op, cause error) { (*rma.Access)(a).Cancel(cause) }
