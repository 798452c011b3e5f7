package engine

import (
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/wire"
)

// preparers are the connections that have a buffer ready to expose, and then nils.
type preparers [wire.MaxKeys]provider.Preparer

// needsPreparing reports whether offering a buffer would register it with a device.
func (p *Peer) needsPreparing(buf []byte) bool {
	return len(buf) > p.paths.EagerLimit && p.paths.Primary != nil && p.paths.Primary.Preparer != nil && p.out.idle()
}

// prepare has the caller do that without the lock, just before it posts the buffer. It must
// undo the result before it next lets go of the lock.
func (p *Peer) prepare(buf []byte) (prepared preparers) {
	if !p.needsPreparing(buf) {
		return prepared
	}
	var jobs [wire.MaxKeys]provider.Job
	e, n := p.e, 0
	for _, c := range p.paths.Active {
		if c.Preparer == nil || n == len(jobs) {
			continue
		}
		if job := c.Preparer.Prepare(buf); job != nil {
			prepared[n], jobs[n] = c.Preparer, job
			n++
		}
	}
	e.loop.Unfinished++
	e.unlock()
	for _, job := range jobs[:n] {
		job.Run()
	}
	e.lock()
	for _, job := range jobs[:n] {
		job.Done()
	}
	e.loop.Unfinished--
	if e.closing {
		prepared.undo()
		e.flush() // Close may be waiting only for this
		return preparers{}
	}
	return prepared
}

func (prepared preparers) undo() {
	for _, c := range prepared {
		if c != nil {
			c.Unprepare()
		}
	}
}
