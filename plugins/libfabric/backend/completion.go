//go:build plugins

package backend

import (
	"context"
	"errors"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/container/fifo"
)

// A completionQueue keeps failures apart, and gives them first, as libfabric's manual has it.
// But one that releases a multi-receive buffer waits its turn, since earlier entries point into that buffer.
type completionQueue struct {
	member
	entries  fifo.Queue[entry]
	failures fifo.Queue[failure]
	reads    uint
	taken    int // entries that have been read
}

func (cq *completionQueue) failureIsDue() bool {
	return cq.failures.Len() > 0 && cq.failures.At(0).after <= cq.taken
}

type failure struct {
	entry
	overflow int // bytes that did not fit
	code     errno
	err      error
	after    int // entries that must be taken first
}

func (cq *completionQueue) read(count int, put func(int, *entry)) (n int, _ errno) {
	const pollEvery = 4 // or sends that complete at once could keep receives waiting for ever
	cq.reads++
	if cq.entries.Len()+cq.failures.Len() == 0 || count == 0 || cq.reads%pollEvery == 0 {
		cq.progress()
	}
	switch {
	case cq.failureIsDue():
		return 0, eAvail
	case cq.entries.Len() == 0:
		return 0, eAgain
	}
	for ; n < count && cq.entries.Len() > 0 && !cq.failureIsDue(); n++ {
		put(n, cq.entries.At(0))
		cq.entries.Pop()
		cq.taken++
	}
	return n, 0
}

type counter struct {
	member
	successes, failures uint64
}

func (c *counter) count(failures bool) *uint64 {
	if failures {
		return &c.failures
	}
	return &c.successes
}

// An outlet is where one kind of an endpoint's operations is reported. Either part may be nil.
type outlet struct {
	cq      *completionQueue
	counter *counter
}

// report gives an outcome. A failure always has an entry, and a success if one is wanted.
func (o outlet) report(e entry, wanted bool, overflow int, err error) {
	if o.counter != nil {
		*o.counter.count(err != nil)++
	}
	switch {
	case o.cq == nil:
	case err != nil:
		f := failure{entry: e, overflow: overflow, code: errnoOf(err), err: err}
		if e.flags&fiMultiRecv != 0 {
			f.after = o.cq.taken + o.cq.entries.Len()
		}
		o.cq.failures.Push(f)
	case wanted:
		o.cq.entries.Push(e)
	}
}

var (
	errNoMessage = errors.New("no message matches")
	errNoPeer    = errors.New("the address vector has no usable address there")
)

func errnoOf(err error) errno {
	for _, known := range [...]struct {
		cause error
		code  errno
	}{
		{errNoMessage, eNoMsg},
		{errNoPeer, eInvalid},
		{context.Canceled, eCancelled},
		{fabric.ErrTruncated, eTruncated},
		{fabric.ErrFault, eFault},
		{fabric.ErrAuth, eAccess},
		{fabric.ErrAccess, eAccess},
		{fabric.ErrLimit, eNoSpace},
		{fabric.ErrNoProvider, eUnreachable},
		{fabric.ErrPeerClosed, eShutdown},
		{fabric.ErrPeerLost, eReset},
	} {
		if errors.Is(err, known.cause) {
			return known.code
		}
	}
	return eIO
}
