package verbs

import (
	"time"

	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

// longestHold is far more than a connection survives with a message half received.
const longestHold = time.Minute

// receives follows the shared receive buffers, to find those that Soft-RoCE keeps when a failure cuts a
// message short. It takes them in order, so one that a later buffer has overtaken has left its queue.
// A queue pair holds one at a time, so that buffer is lost once every live one has filled another.
type receives struct {
	count   uint64 // that have completed
	posted  uint64
	newest  uint64 // the turn of the latest to be posted of those that have completed
	buffers [receiveBuffers]receiveState
}

type receiveState struct {
	turn        uint64
	overtakenAt uint64 // the count when an audit first saw that, or zero
	since       time.Time
}

// A receive's id is its buffer. The ids of users are all higher.
func (d *device) repost(b common.Buffer) {
	d.receives.posted++
	d.receives.buffers[b] = receiveState{turn: d.receives.posted}
	d.poller.Repost(d.pool.Work(uint64(b), b, bufferSize))
}

func (r *receives) completed(b common.Buffer) {
	r.count++
	r.newest = max(r.newest, r.buffers[b].turn)
}

// auditSoon follows the start and the end of a connection. Adapters return every buffer, and need not keep the order.
func (d *device) auditSoon() {
	if d.hw.Limits().Vendor == rdma.SoftRoCE {
		d.audit.Set()
	}
}

// reclaimReceives needs every completion that is queued to have been served.
func (d *device) reclaimReceives() {
	r, now := &d.receives, time.Now()
	allHeardAfter := r.count + 1
	for _, c := range d.conns {
		allHeardAfter = min(allHeardAfter, c.heardAt)
	}
	for b := range common.Buffer(receiveBuffers) {
		switch s := &r.buffers[b]; {
		case s.turn >= r.newest:
			continue
		case s.overtakenAt == 0:
			s.overtakenAt, s.since = r.count, now
		case s.overtakenAt < allHeardAfter || now.Sub(s.since) > longestHold:
			d.repost(b)
			continue
		}
		d.audit.Set()
	}
	d.poller.PostReceives()
}
