//go:build plugins

package backend

import (
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const (
	// Sends to one peer form a stream from this many in a row, each within streamGap of the last. They do
	// from the second if the run before them was one.
	streamAfter = 5
	streamGap   = 20 * time.Microsecond

	// watchEvery bounds how long the end of a stream is held back, if the program makes no other call.
	watchEvery = time.Millisecond
)

var epoch = time.Now()

// A pacer decides which sends go at once. A program may compute right after one, so only those of a
// stream are held back to travel together.
type pacer struct {
	to        *fabric.Peer
	inRow     int // since the last poll
	sentAt    time.Duration
	wasStream bool // the run before this one

	watching, streamed bool // the latter since the watcher last looked
}

func (p *pacer) sendingTo(peer *fabric.Peer) {
	if peer != p.to {
		p.to, p.inRow, p.wasStream = peer, 0, false
	}
}

func (p *pacer) sent() (streaming bool) {
	if p.inRow++; p.inRow == 1 && !p.wasStream {
		return false // and spares a lone send the clock
	}
	now := time.Since(epoch)
	if now-p.sentAt > streamGap && p.inRow > 1 {
		p.inRow, p.wasStream = 2, false
	}
	p.sentAt = now
	return p.inRow >= streamAfter || p.inRow > 1 && p.wasStream
}

func (p *pacer) polled() {
	if p.inRow > 0 {
		p.inRow, p.wasStream = 0, p.inRow >= streamAfter
	}
}

// pace follows one or more sends, and pushes them out unless they are part of a stream.
func (d *domain) pace() (streaming bool) {
	if streaming = d.pacer.sent(); !streaming {
		d.push()
	}
	return streaming
}

func (d *domain) push() {
	for _, e := range d.endpoints {
		if e.engine != nil {
			e.engine.Push()
		}
	}
}

// watchPosts lets C leave sends in its ring, for as long as there are streams.
func (d *domain) watchPosts() {
	d.pacer.streamed = true
	if d.pacer.watching {
		return
	}
	d.pacer.watching = true
	d.posts.watch(true)
	go func() {
		for watching := true; watching; {
			time.Sleep(watchEvery)
			d.Lock()
			watching = d.lookAtPosts()
			d.Unlock()
		}
	}()
}

func (d *domain) lookAtPosts() (again bool) {
	p := &d.pacer
	if d.closed {
		return false
	}
	p.watching, p.streamed = p.streamed, false
	d.posts.watch(p.watching)
	d.takeQueued()
	return p.watching
}
