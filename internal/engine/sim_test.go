package engine

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/errs"
)

var (
	simSeed  = flag.Uint64("seed", 0, "replay this one simulated schedule, with its log")
	simSeeds = flag.Uint64("seeds", 2000, "how many simulated schedules to run")
)

func seedRange() (first, last uint64) {
	switch {
	case *simSeed != 0:
		return *simSeed, *simSeed
	case testing.Short():
		return 1, *simSeeds / 10
	}
	return 1, *simSeeds
}

// TestSimulation runs whole engines over a network that fails at random, and
// checks their invariants after every step.
func TestSimulation(t *testing.T) {
	first, last := seedRange()
	var hurt, failedOver, cancelled, pulled, written, strayed, offloaded, flowsHurt, blocks uint64
	for seed := first; seed <= last; seed++ {
		s := newSim(t, seed)
		s.run()
		hurt += uint64(min(1, s.net.casualties))
		failedOver += uint64(min(1, s.failovers))
		cancelled += uint64(min(1, s.cancelled))
		pulled += uint64(min(1, s.net.readBytes))
		written += uint64(min(1, s.net.writtenBytes))
		offloaded += uint64(min(1, s.net.jobs))
		blocks += uint64(min(1, s.blocks))
		flowsHurt += uint64(min(1, s.net.flowFaults))
		strayed += uint64(min(1, s.net.strayCount))
	}
	if count := last - first + 1; count > 1 {
		t.Logf("of %d schedules, faults hit traffic in %d, paths failed over in %d, cancellations won in %d", count, hurt, failedOver, cancelled)
		assert.Greater(t, written, count/10, "direct writes")
		assert.Greater(t, blocks, count/2, "messages in blocks")
		assert.Greater(t, offloaded, count/5, "copies in jobs")
		assert.Greater(t, flowsHurt, count/20, "faults of one flow")
		assert.Greater(t, strayed, count/100, "writes that came late")
		assert.Greater(t, min(hurt, failedOver, cancelled, 2*pulled), count/2, "too few faults fired")
	}
}

func TestSimulationReplays(t *testing.T) {
	for seed := uint64(1); seed <= 20; seed++ {
		a, b := newSim(t, seed), newSim(t, seed)
		a.run()
		b.run()
		require.Equal(t, a.trace, b.trace, "seed %d", seed)
	}
}

// Messages go in lanes. Each lane's receives must see its messages in order.
type simLane struct {
	space, tag, ignore uint64
	cancelSends        bool // which lets a receive go back to waiting behind later ones
}

var simLanes = [...]simLane{{0, 0, 0, false}, {0, 1, 0, false}, {1, 0, 3, false}, {0, 2, 0, true}}

type simOp struct {
	data    uint64
	request Request
	buf     []byte
	lane    int
	serial  int // of the message
	ended   bool
	err     error
	sum     uint32 // of buf when the operation ended
}

type simHost struct {
	e            *Endpoint
	peer         *Peer
	sends, recvs []*simOp
	stoppedUntil time.Duration
	closing      *op
	closeErr     error
	workers      simWorkers
	simAccesses
}

type sim struct {
	t     *testing.T
	seed  uint64
	rng   *rand.Rand
	net   *simNet
	hosts [2]*simHost
	log   *slog.Logger

	trace                        uint32
	failovers, cancelled, blocks int
}

var simBytes = func() []byte {
	b := make([]byte, 256<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// A message's bytes tell its serial number, unless it is too short to.
func simPayload(serial, size int) []byte {
	b := slices.Clone(simBytes[serial*61:][:size])
	copy(b, []byte{byte(serial), byte(serial >> 8)})
	return b
}

func newSim(t *testing.T, seed uint64, adjust ...func(*simNet, *Config)) *sim {
	rng := rand.New(rand.NewPCG(seed, 0))
	s := &sim{t: t, seed: seed, rng: rng, log: slog.New(slog.DiscardHandler)}
	s.net = &simNet{rng: rng, lends: rng.IntN(2) == 0, reorder: rng.IntN(2) == 0, direct: rng.IntN(2) == 0}
	s.net.offloads, s.net.flows = rng.IntN(4) > 0, rng.IntN(4)
	if *simSeed != 0 {
		s.log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: s.stamp}))
	}
	for range 1 + rng.IntN(3) {
		w := new(simWire)
		s.net.mend(w)
		s.net.wires = append(s.net.wires, w)
	}
	leader := rng.IntN(2)
	for side := range s.hosts {
		s.net.hosts[side] = &simPort{net: s.net, side: side}
		config := Config{
			Node: provider.ID{byte(side)}, Providers: []Candidate{{Provider: s.net.hosts[side], Log: s.log}},
			PeerTimeout: 30 * time.Second, Linger: 5 * time.Second, UnmatchedBudget: 1 << 20, MaxRails: rng.IntN(4), Log: s.log,
		}
		for _, change := range adjust {
			change(s.net, &config)
		}
		e, err := open(config, simSecrets[(side+leader)%2], nil, func() time.Duration { return s.net.now })
		require.NoError(t, err)
		s.hosts[side] = &simHost{e: e}
		s.register(s.hosts[side])
	}
	for side, h := range s.hosts {
		var err error
		h.peer, err = h.e.Peer(address.Target{Address: s.hosts[1-side].e.Addr()})
		require.NoError(t, err)
	}
	return s
}

func (s *sim) stamp(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Duration("t", s.net.now)
	}
	return a
}

func (s *sim) must(ok bool, what string) {
	if !ok {
		s.t.Helper()
		s.t.Fatalf("at %v: %s; replay with -run '^%s$' -seed %d", s.net.now, what, s.t.Name(), s.seed)
	}
}

func (s *sim) run() {
	for range 150 {
		s.act()
		s.step()
	}
	// One good rail must be enough to finish.
	s.net.mend(s.net.wires[s.rng.IntN(len(s.net.wires))])
	s.until("the messages to arrive", s.drained)
	s.checkOrder()

	if s.rng.IntN(4) == 0 {
		for _, w := range s.net.wires {
			s.net.mend(w)
		}
		s.hosts[0].peer.start()
		mended := s.net.now
		s.until("every rail to be readmitted", s.readmitted)
		s.must(s.net.now-mended < 3*time.Second, "readmission took too long")
	}
	s.close()
}

func (s *sim) act() {
	h, lane := s.hosts[s.rng.IntN(2)], s.rng.IntN(len(simLanes))
	switch n := s.rng.IntN(100); {
	case n < 30:
		sizes := [...]int{2, 100, provider.MinBody, provider.MinBody + 1, 2 + s.rng.IntN(8000), 2 + s.rng.IntN(100_000)}
		s.send(h, lane, sizes[s.rng.IntN(len(sizes))])
	case n < 55:
		s.recv(h, lane)
	case n < 62 && len(h.recvs) > 0:
		h.recvs[max(0, len(h.recvs)-1-s.rng.IntN(6))].request.Cancel()
	case n < 69 && len(h.sends) > 0:
		if o := h.sends[max(0, len(h.sends)-1-s.rng.IntN(6))]; simLanes[o.lane].cancelSends {
			o.request.Cancel()
		}
	case n < 70:
		h.stoppedUntil = s.net.now + time.Duration(s.rng.IntN(300))*time.Millisecond
	case n < 76:
		s.log.Info(s.net.strike())
	case n < 90:
		s.access(h)
	}
}

func (s *sim) send(h *simHost, lane, size int) {
	l := simLanes[lane]
	o := &simOp{lane: lane, serial: len(h.sends), buf: simPayload(len(h.sends), size)}
	tag, post := l.tag|s.rng.Uint64()&l.ignore, h.peer.PostSend
	switch s.rng.IntN(8) {
	case 0:
		post = h.peer.PostSendSync
	case 1, 2, 3:
		post = h.peer.postUnasked
	case 4, 5:
		o.data = s.rng.Uint64() * uint64(s.rng.IntN(2))
		post = func(space, tag uint64, buf []byte) Request {
			return h.peer.PostSendv(Foreground, space, tag, o.data, s.cut(buf))
		}
	}
	o.request = post(l.space, tag, o.buf)
	h.sends = append(h.sends, o)
}

// cut makes up to four parts of a buffer, which are often a short header and the rest.
func (s *sim) cut(buf []byte) (parts [][]byte) {
	for range s.rng.IntN(4) {
		n := s.rng.IntN(len(buf)>>(s.rng.IntN(2)*7) + 1)
		parts, buf = append(parts, buf[:n]), buf[n:]
	}
	return append(parts, buf)
}

// postUnasked starts what StreamWriter.Send waits for.
func (p *Peer) postUnasked(space, tag uint64, data []byte) Request {
	p.e.bundle.seal() // as lock would
	o, refusal := p.out.newSend(Foreground, space, tag, data)
	o.mode = sendUnasked
	return p.out.submit(o, refusal).request()
}

func (s *sim) recv(h *simHost, lane int) {
	l := simLanes[lane]
	selector := Selector{Space: l.space, Tag: l.tag, Ignore: l.ignore}
	if s.rng.IntN(2) == 0 {
		selector.From = h.peer
	}
	// No longer than it need be, as clearing buffers is most of the cost.
	size := 100_002
	if sends := s.other(h).sends; len(sends) > 0 && s.rng.IntN(4) > 0 {
		size = len(sends[s.rng.IntN(len(sends))].buf)
	}
	o := &simOp{lane: lane, buf: make([]byte, size)}
	switch {
	case size == 100_002 && s.rng.IntN(2) == 0: // as RecvWhole, with a buffer that may be too short
		whole := h.e.newOp(recvOp, selector.From, o.buf[:s.rng.IntN(size)])
		whole.whole = true
		h.e.matcher.post(whole, Foreground, selector, nil)
		o.request = whole.request()
	case s.rng.IntN(3) == 0:
		o.request = h.e.PostRecvv(Foreground, selector, s.cut(o.buf))
	default:
		o.request = h.e.PostRecv(selector, o.buf)
	}
	h.recvs = append(h.recvs, o)
}

func (s *sim) other(h *simHost) *simHost {
	if h == s.hosts[0] {
		return s.hosts[1]
	}
	return s.hosts[0]
}

func (s *sim) step() {
	s.net.now += time.Duration(1) << (10 + s.rng.IntN(14)) // a microsecond to 8 ms
	for _, h := range s.hosts {
		if s.net.now < h.stoppedUntil || h.e.stopped {
			continue
		}
		h.e.bundle.seal()
		h.e.progress(true)
		h.workers.step(h.e, s.rng)
		s.collect(h)
		s.collectAccesses(h)
		s.checkInvariants(h)
		if h.closing != nil && !h.closing.pending {
			h.closeErr = h.e.finishClose()
		}
	}
}

func (s *sim) until(what string, done func() bool) {
	for deadline := s.net.now + 25*time.Second; !done(); s.step() {
		s.must(s.net.now < deadline, "stuck waiting for "+what)
	}
}

// close has one host send some last messages and close, while a rail fails.
func (s *sim) close() {
	leaver, stayer := s.hosts[0], s.hosts[1]
	if s.rng.IntN(2) == 0 {
		leaver, stayer = stayer, leaver
	}
	for range 1 + s.rng.IntN(3) {
		s.send(leaver, 0, 2+s.rng.IntN(3*provider.MinBody))
		s.recv(stayer, 0)
	}
	last := len(leaver.sends)
	leaver.closing = leaver.e.startClose()
	good := s.net.wires[s.rng.IntN(len(s.net.wires))]
	for range s.rng.IntN(12) {
		s.step()
	}
	s.log.Info(s.net.strike())
	for range s.rng.IntN(12) {
		s.step()
	}
	s.net.mend(good)

	s.until("the close", func() bool { return leaver.e.stopped && stayer.peer.err != nil })
	s.must(leaver.closeErr == nil, fmt.Sprint("Close failed: ", leaver.closeErr))
	s.must(errors.Is(stayer.peer.err, errs.ErrPeerClosed), fmt.Sprint("the goodbye was lost: ", stayer.peer.err))
	s.collect(stayer)
	s.must(slices.ContainsFunc(stayer.recvs, func(o *simOp) bool { return o.ended && o.err == nil && o.serial == last-1 }),
		"the last message was lost")

	stayer.closing = stayer.e.startClose()
	s.until("the other close", func() bool { return stayer.e.stopped })
	for _, h := range s.hosts {
		s.checkRegionsAtRest(h)
		s.must(h.e.budget.Lent() == 0, "the budget was not given back")
		for _, o := range h.recvs {
			s.must(o.ended && o.sum == crc32.ChecksumIEEE(o.buf), "a buffer was touched after its receive ended")
		}
	}
}

// simSecrets are in the order of their ids, so the first is that of the side that settles ties.
var simSecrets = slices.SortedFunc(slices.Values([]address.Secret{{1}, {2}}), func(a, b address.Secret) int {
	return cmp.Compare(a.ID().String(), b.ID().String())
})
