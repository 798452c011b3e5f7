//go:build soak

package soak

import (
	"fmt"
	"math/rand/v2"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// streamSizes are the most that one burst of each stream holds.
var streamSizes = [...]int{4 << 20, 256 << 10}

// A stream is an ordered stream of bursts from one goroutine to another, as one end
// sees it. The ends agree on what is sent, and each chooses how on its own.
//
// A burst is some messages with one tag, then perhaps one that its sender tries to
// cancel, and then a trailer, which tells how that went and whether more follows.
type stream struct {
	*conversation
	worker       string
	script, ways *rand.Rand
	tag          fabric.Tag // the current burst's
	payloads     int        // the number of the next payload
	memory       []byte
	queue        fabric.Queue
}

// A tag holds the sender, the stream, the burst, and which part of it this is.
const (
	senderShift, streamShift = 44, 40

	cancellablePart, trailerPart, nextBurst fabric.Tag = 1, 2, 4
	anyInStream                             fabric.Tag = 1<<streamShift - 1
)

// The bits of a trailer's one byte.
const (
	cancellableWasSent = 1 << iota
	lastBurst
)

func (c *conversation) newStream(worker string, number, from, to int) *stream {
	script := sharedRandom(number, from, to)
	return &stream{
		conversation: c, worker: worker, script: script, ways: rand.New(rand.NewPCG(script.Uint64(), uint64(self.ID))),
		tag: fabric.Tag(from<<senderShift | number<<streamShift), payloads: script.IntN(1 << 20),
		memory: make([]byte, streamSizes[number]),
	}
}

// A message is a numbered payload, and this end's memory for it.
type message struct {
	number int
	buf    []byte
}

// plan lays the next burst out in the stream's memory.
func (l *stream) plan() (burst []message) {
	l.tag += nextBurst
	count, limit := 1+l.script.IntN(4), len(l.memory)
	if l.script.IntN(2) == 0 {
		count, limit = 1+anySize(l.script, 500), anySize(l.script, 2<<10)
	}
	free := l.memory
	for range count {
		m := l.next(free[:min(limit, len(free))])
		burst, free = append(burst, m), free[len(m.buf):]
	}
	return burst
}

// planCancellable says whether the burst has a message to cancel.
func (l *stream) planCancellable() (message, bool) { return l.next(l.memory), l.script.IntN(4) == 0 }

func (l *stream) next(room []byte) message {
	l.payloads++
	size := anySize(l.script, len(room))
	return message{l.payloads, room[:size:size]}
}

// sent wipes a buffer as soon as it may, so that any later use of it shows as corruption.
func (l *stream) sent(m message) {
	clear(m.buf)
	l.noteProgress(l.worker)
}

func (m message) fill() []byte {
	copy(m.buf, lab.Payload(m.number, len(m.buf)))
	return m.buf
}

func (l *stream) check(m message, tag fabric.Tag, got fabric.Status) error {
	if want := (fabric.Status{From: l.peer, Tag: tag, Len: len(m.buf), Size: len(m.buf)}); got != want {
		return fmt.Errorf("received %+v in place of %+v", got, want)
	}
	self.counts[messages].Add(1)
	l.noteProgress(l.worker)
	return lab.CheckPayload(m.buf, m.number, len(m.buf))
}

// complete posts a request for each message, and calls ended once with each
// outcome, which it takes from a queue or by waiting.
func (l *stream) complete(burst []message, post func(message) fabric.Request, ended func(message, fabric.Status) error) error {
	requests := make([]fabric.Request, len(burst))
	for i, m := range burst {
		requests[i] = post(m)
	}
	if l.ways.IntN(2) == 0 {
		for i, request := range requests {
			status, err := request.Wait(forever)
			if err == nil {
				err = ended(burst[i], status)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}

	for i, request := range requests {
		request.Notify(&l.queue, uint64(i))
	}
	seen := make([]bool, len(burst))
	var outcomes [16]fabric.Completion
	for left := len(burst); left > 0; {
		n, err := l.queue.Wait(forever, outcomes[:])
		if err != nil {
			return err
		}
		for _, outcome := range outcomes[:n] {
			if outcome.Err != nil {
				return outcome.Err
			}
			if seen[outcome.ID] {
				return fmt.Errorf("request %d of a burst completed twice", outcome.ID)
			}
			seen[outcome.ID] = true
			if err := ended(burst[outcome.ID], outcome.Status); err != nil {
				return err
			}
		}
		left -= n
	}
	return nil
}
