package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/errs"
)

// TestSimulation has a hostile network and model programs. This one has the reverse:
// programs that are stopped for long, die, never wait, give up, close spaces and pass
// memory that faults. It judges the engine only by what a program can see.
func TestSimulatedPrograms(t *testing.T) {
	first, last := seedRange()
	fired := map[string]uint64{}
	for seed := first; seed <= last; seed++ {
		s := newPrograms(t, seed)
		s.run()
		for event := range s.fired {
			fired[event]++
		}
	}
	if count := last - first + 1; count > 1 {
		t.Logf("of %d schedules: %v", count, fired)
		for _, event := range []string{"long stop", "stop before contact", "cancel while stopped", "fault", "declined", "untold loss", "told loss", "large frames dropped"} {
			assert.Greater(t, fired[event], count/50, event)
		}
	}
}

const (
	programTimeout = 2 * time.Second
	programTags    = 40
	closableSpace  = OpenedSpace
)

// badMemory faults at any touch.
var badMemory = func() []byte {
	b, err := unix.Mmap(-1, 0, 64<<10, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		panic(err)
	}
	return b
}()

func faults(b []byte) bool {
	return cap(b) > 0 && &b[:cap(b)][cap(b)-1] == &badMemory[len(badMemory)-1]
}

// A programOp is a request, and what its program knows of it.
type programOp struct {
	Request
	send       bool
	space, tag uint64
	buf        []byte
	cancelled  bool
	ended      bool // its outcome has been taken
	err        error
}

type program struct {
	*simHost
	ops         []*programOp
	stopped     bool
	spaceClosed bool
	told        bool // that the peer is lost
}

type programs struct {
	*sim
	sides [2]*program
	fired map[string]bool
}

func newPrograms(t *testing.T, seed uint64) *programs {
	s := &programs{fired: map[string]bool{}}
	s.sim = newSim(t, seed, func(n *simNet, c *Config) {
		c.PeerTimeout, c.Linger = programTimeout, programTimeout/10
		if seed%3 == 0 {
			n.lossless, n.lends, n.reorder, n.wires = true, false, false, n.wires[:1]
		}
	})
	for side, h := range s.hosts {
		s.sides[side] = &program{simHost: h}
		h.e.OpenSpace(closableSpace)
	}
	return s
}

func (s *programs) otherSide(p *program) *program { return s.sides[1-slices.Index(s.sides[:], p)] }

func (s *programs) run() {
	for range 60 {
		s.act(s.sides[s.rng.IntN(2)])
		s.pass(time.Duration(1) << (12 + s.rng.IntN(10)))
		for _, p := range s.sides {
			s.must(!p.hasLostItsPeer(), "a live peer was lost")
		}
	}
	switch n := s.rng.IntN(8); {
	case n < 4:
		s.killOne()
	case n == 4 && !s.net.lossless:
		s.dropLargeFrames()
	default:
		s.finishInOrder()
	}
}

func (p *program) hasLostItsPeer() bool {
	select {
	case <-p.peer.Done():
		return true
	default:
		return false
	}
}

func (s *programs) pass(d time.Duration) {
	for end := s.net.now + d; s.net.now < end; {
		s.net.now += min(end-s.net.now, 25*time.Millisecond, max(d/16, 100*time.Microsecond))
		for _, p := range s.sides {
			if !p.stopped && !p.e.stopped {
				p.e.step()
			}
		}
	}
}

func (s *programs) within(limit time.Duration, what string, done func() bool) {
	for start := s.net.now; !done(); s.pass(100*time.Microsecond + (s.net.now-start)/8) {
		s.must(s.net.now-start < limit, "stuck waiting for "+what)
	}
}

func (s *programs) act(p *program) {
	space, tag := uint64(s.rng.IntN(4)/3*closableSpace), uint64(s.rng.IntN(programTags))
	other := s.otherSide(p)
	switch n := s.rng.IntN(100); {
	case p.stopped:
		p.stopped = n < 70
	case n < 35:
		s.post(p, true, space, tag, s.buffer())
	case n < 65:
		if sent := other.pick(s.sim); sent != nil && sent.send {
			space, tag = sent.space, sent.tag
		}
		s.post(p, false, space, tag, s.buffer())
	case n < 75:
		s.cancel(p, p.pick(s.sim))
	case n < 85:
		s.wait(p, p.pick(s.sim))
	case n < 91:
		p.stopped = true
	case n < 94 && other.stopped:
		s.outlastTimeout(p)
	case n == 94:
		p.spaceClosed = true
		p.e.CloseSpace(closableSpace)
	case n > 96 && other.stopped:
		s.giveUpAll(p)
	}
}

func (p *program) pick(s *sim) *programOp {
	if len(p.ops) == 0 {
		return nil
	}
	return p.ops[max(0, len(p.ops)-1-s.rng.IntN(8))]
}

func (s *programs) buffer() []byte {
	size := []int{8, 3000, 5000, 40_000}[s.rng.IntN(4)]
	if s.rng.IntN(12) == 0 {
		return badMemory[:size]
	}
	return make([]byte, size)
}

func (s *programs) post(p *program, send bool, space, tag uint64, buf []byte) *programOp {
	o := &programOp{send: send, space: space, tag: tag, buf: buf}
	switch {
	case !send:
		o.Request = p.e.PostRecv(Selector{From: p.peer, Space: space, Tag: tag}, buf)
	case !faults(buf):
		copy(buf, simBytes[tag:])
		fallthrough
	default:
		o.Request = p.peer.PostSend(space, tag, buf)
	}
	p.ops = append(p.ops, o)
	return o
}

// outlastTimeout keeps the other side stopped for long, and meanwhile may reset its connections.
func (s *programs) outlastTimeout(p *program) {
	s.fired["long stop"] = true
	if len(p.peer.Stats().Paths) == 0 && len(p.ops) > 0 {
		s.fired["stop before contact"] = true
	}
	s.pass(programTimeout * 3 / 2)
	if !s.net.lossless && s.rng.IntN(2) == 0 {
		for _, c := range s.net.hosts[slices.Index(s.sides[:], p)].conns {
			c.reset = c.other != nil
		}
		s.pass(programTimeout * 3 / 2)
	}
}

// cancel requires promptness, unless a later receive could have taken the same message.
func (s *programs) cancel(p *program, o *programOp) {
	if o == nil || o.ended || !o.pending() {
		return
	}
	o.Cancel()
	o.cancelled = true
	rival := func(later *programOp) bool {
		return later != o && !later.send && later.space == o.space && later.tag == o.tag
	}
	if o.send || !slices.ContainsFunc(p.ops, rival) {
		if s.otherSide(p).stopped {
			s.fired["cancel while stopped"] = true
		}
		s.within(50*time.Millisecond, "a cancelled request to end", func() bool { return !o.pending() })
	}
}

// giveUpAll receives what the stopped side has sent, and lets every deadline pass.
func (s *programs) giveUpAll(p *program) {
	var posted []*programOp
	for _, sent := range s.otherSide(p).ops {
		if sent.send {
			posted = append(posted, s.post(p, false, sent.space, sent.tag, s.buffer()))
		}
	}
	for _, o := range posted {
		s.cancel(p, o)
	}
}

// wait takes an outcome that is ready, and checks that the program deserved it.
func (s *programs) wait(p *program, o *programOp) {
	if o == nil || o.ended || o.pending() {
		return
	}
	status, err := o.op.outcome()
	o.ended, o.err = true, err
	other := s.otherSide(p)
	partnerFaults := slices.ContainsFunc(other.ops, func(far *programOp) bool {
		return far.send != o.send && far.space == o.space && far.tag == o.tag && faults(far.buf)
	})
	switch {
	case err == nil || errors.Is(err, errs.ErrTruncated):
		s.must(!faults(o.buf) && bytes.HasPrefix(simBytes[o.tag:], o.buf[:status.Len]), "a message is corrupt")
	case errors.Is(err, errs.ErrPeerLost):
		p.told = true
	case errors.Is(err, context.Canceled):
		s.must(o.cancelled, "a request was cancelled unasked")
	case errors.Is(err, errs.ErrFault):
		s.fired["fault"] = true
		s.must(faults(o.buf) || partnerFaults, "sound memory was said to fault")
	case errors.Is(err, errs.ErrPeerClosed):
		s.fired["declined"] = true
		s.must(o.send && o.space == closableSpace && other.spaceClosed, "a send was declined by an open space")
	default:
		s.must(errors.Is(err, errs.ErrClosed) && !o.send && o.space == closableSpace && p.spaceClosed, "a request failed: "+err.Error())
	}
}

func (s *programs) closeEndpoint(p *program) error {
	closing := p.e.startClose().request()
	s.within(2*programTimeout, "Close", func() bool { return !closing.pending() })
	return p.e.finishClose()
}

// killOne requires that the survivor hears of any message that the victim never took.
func (s *programs) killOne() {
	side := s.rng.IntN(2)
	victim, survivor := s.sides[side], s.sides[1-side]
	victim.stopped, survivor.stopped = true, false
	missed := false
	for range s.rng.IntN(3) {
		s.post(survivor, true, 0, 0, make([]byte, 8))
		missed = true
	}
	var closing Request
	if s.rng.IntN(3) == 0 {
		closing = survivor.e.startClose().request()
	}
	s.pass(time.Duration(s.rng.IntN(100)) * time.Millisecond)
	s.net.hosts[side].kill()
	var err error
	if closing.op != nil {
		s.within(2*programTimeout, "Close", func() bool { return !closing.pending() })
		err = survivor.e.finishClose()
	} else {
		s.post(survivor, false, 0, programTags, nil)
		s.within(time.Second, "the death to be noticed", survivor.hasLostItsPeer)
		s.wait(survivor, survivor.pick(s.sim))
		err = s.closeEndpoint(survivor)
	}
	if survivor.told {
		s.fired["told loss"] = true
		s.must(err == nil, fmt.Sprint("a loss was told twice: ", err))
	} else if missed {
		s.fired["untold loss"] = true
		s.must(err != nil, "messages were lost, and nothing said so")
	}
}

func (s *programs) dropLargeFrames() {
	a, b := s.sides[0], s.sides[1]
	a.stopped, b.stopped, s.net.largest, s.net.direct = false, false, 1400, false
	size := []int{3000, 40_000}[s.rng.IntN(2)]
	s.post(a, true, 0, programTags, make([]byte, size))
	receive := s.post(b, false, 0, programTags, make([]byte, size))
	s.within(programTimeout+4*time.Second, "a rail that drops large frames to be given up", func() bool {
		return !receive.pending() && a.hasLostItsPeer()
	})
	s.fired["large frames dropped"] = true
	s.must(errors.Is(a.peer.Err(), errs.ErrPeerLost) && errors.Is(b.peer.Err(), errs.ErrPeerLost), "the peer should be lost on both sides")
}

// finishInOrder receives all that is left. Every send must then end, and no credit stay spent.
func (s *programs) finishInOrder() {
	for _, p := range s.sides {
		p.stopped = false
	}
	s.pass(200 * time.Millisecond)
	for _, p := range s.sides {
		for _, sent := range s.otherSide(p).ops {
			if sent.send {
				s.post(p, false, sent.space, sent.tag, make([]byte, 40_000))
			}
		}
	}
	for _, p := range s.sides {
		s.within(time.Second, "the sends to end", func() bool {
			return !slices.ContainsFunc(p.ops, func(o *programOp) bool { return o.send && o.pending() })
		})
	}
	s.pass(50 * time.Millisecond)
	for _, p := range s.sides {
		s.must(p.e.Stats().Unmatched.Messages == 0, "a message keeps its credit")
		for _, o := range p.ops {
			s.wait(p, o)
		}
		s.must(!p.told, "a live peer was lost")
	}
	for _, p := range s.sides {
		err := s.closeEndpoint(p)
		s.must(err == nil, fmt.Sprint("Close failed: ", err))
	}
}
