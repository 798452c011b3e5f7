// Package bench measures latency, bandwidth and message rate between two peers.
//
// Both sides run the same code, and exchange whatever decides the next step. The
// loops match those of bench/peers/harness.c, so that the figures compare.
package bench

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// A Role is a side of the measurement. Two peers take one each.
type Role uint8

// The roles.
const (
	Sender Role = iota // starts every exchange, and keeps the time
	Receiver
)

const (
	tagData fabric.Tag = iota + 1
	tagPlan
	tagElapsed
	tagFinished
	tagFailure
	tagKey
)

const (
	// Without Plan.Iters, a calibration run that lasts at least calibrationTime shows how many
	// rounds fill measureTime.
	calibrationTime = 25 * time.Millisecond
	measureTime     = 250 * time.Millisecond

	maxControlSize = 1 << 20 // bytes in a plan or in a failure's text
	failureWait    = time.Second
)

// A Result holds the figures for one size. Those of a test that did not run are zero.
type Result struct {
	Size       int     `json:"size"`
	RoundTrips int     `json:"round_trips,omitempty"`
	Latency    float64 `json:"latency_us,omitempty"` // half a round trip, or a whole one-sided operation
	Messages   int     `json:"messages,omitempty"`
	Bandwidth  float64 `json:"mb_per_s,omitempty"`
	Rate       float64 `json:"messages_per_s,omitempty"`
	Paths      []Path  `json:"paths"` // during the last test
}

type session struct {
	Plan
	endpoint *fabric.Endpoint
	peer     *fabric.Peer
	role     Role
}

// Run agrees on a plan with the peer, which calls Run in the other role, and
// carries it out. Both sides get each size's result as soon as it is known. If
// one side fails and then closes the peer, the other's error says why.
func Run(ctx context.Context, endpoint *fabric.Endpoint, peer *fabric.Peer, role Role, plan Plan, report func(Plan, Result) error) error {
	s := &session{Plan: plan, endpoint: endpoint, peer: peer, role: role}
	if err := s.run(ctx, report); err != nil {
		return s.shareFailure(ctx, err)
	}
	return nil
}

func (s *session) run(ctx context.Context, report func(Plan, Result) error) error {
	if err := s.agreeOnPlan(ctx); err != nil {
		return err
	}
	for _, size := range s.Sizes {
		result, err := s.measureSize(ctx, size)
		if err != nil {
			return err
		}
		if err := report(s.Plan, result); err != nil {
			return err
		}
	}
	// Neither side may close while the other has yet to look at its paths.
	_, err := s.swap(ctx, tagFinished, nil)
	return err
}

func (s *session) agreeOnPlan(ctx context.Context) error {
	ours, err := json.Marshal(s.Plan)
	if err != nil {
		return err
	}
	theirs, err := s.swap(ctx, tagPlan, ours)
	if err != nil {
		return err
	}
	var other Plan
	if err := json.Unmarshal(theirs, &other); err != nil {
		return fmt.Errorf("the other side is not this version of weft bench: %w", err)
	}
	s.Plan, err = s.merge(other)
	if err != nil {
		return err
	}
	return s.Check()
}

func (s *session) swap(ctx context.Context, tag fabric.Tag, ours []byte) ([]byte, error) {
	theirs := make([]byte, maxControlSize)
	received := s.peer.PostRecv(tag, theirs)
	sendErr := s.peer.Send(ctx, tag, ours)
	status, err := received.Wait(ctx)
	if err == nil {
		err = sendErr
	}
	return theirs[:status.Len], err
}

// shareFailure tells the peer of our failure, or learns of the peer's.
func (s *session) shareFailure(ctx context.Context, failure error) error {
	ctx, cancel := context.WithTimeout(ctx, failureWait)
	defer cancel()
	if !errors.Is(failure, fabric.ErrPeerClosed) && !errors.Is(failure, fabric.ErrPeerLost) {
		_ = s.peer.Send(ctx, tagFailure, []byte(failure.Error())) // without it, the peer still sees us close
		return failure
	}
	reason := make([]byte, maxControlSize)
	if status, err := s.peer.Recv(ctx, tagFailure, reason); err == nil {
		return fmt.Errorf("the other side failed: %q", reason[:status.Len])
	}
	return fmt.Errorf("the other side ended early: %w", failure)
}

// loops are one side's tests of one size.
type loops struct {
	latency, bandwidth loop
	regions            []*fabric.Region // to close afterwards
}

func (s *session) newLoops(ctx context.Context, size int) (loops, error) {
	if s.oneSided() {
		return s.accessLoops(ctx, size)
	}
	t := newTraffic(s.peer, s.role, s.Plan, size)
	l := loops{latency: t.pingPong, bandwidth: t.stream}
	if !s.Register {
		return l, nil
	}
	for _, buf := range [][]byte{t.out, t.in} {
		region, err := s.endpoint.Register(buf, fabric.RemoteRead)
		if err != nil {
			return l, err
		}
		l.regions = append(l.regions, region)
	}
	return l, nil
}

func (s *session) measureSize(ctx context.Context, size int) (Result, error) {
	result := Result{Size: size}
	l, err := s.newLoops(ctx, size)
	for _, region := range l.regions {
		defer region.Close()
	}
	if err != nil {
		return Result{}, err
	}
	if s.includes(Latency) {
		m, err := s.measure(ctx, l.latency, s.Iters)
		if err != nil {
			return Result{}, err
		}
		result.RoundTrips, result.Paths = m.rounds, m.paths
		result.Latency = m.elapsed.Seconds() / float64(m.rounds) * 1e6
		if !s.oneSided() {
			result.Latency /= 2
		}
	}
	if s.includes(Bandwidth) {
		windows := s.Iters/s.Window + min(s.Iters%s.Window, 1)
		m, err := s.measure(ctx, l.bandwidth, windows)
		if err != nil {
			return Result{}, err
		}
		result.Messages, result.Paths = m.rounds*s.Window, m.paths
		result.Rate = float64(result.Messages) / m.elapsed.Seconds()
		result.Bandwidth = result.Rate * float64(size) / 1e6
	}
	return result, nil
}

// A loop runs one side of so many rounds of a test.
type loop func(ctx context.Context, rounds int) error

type measurement struct {
	rounds  int
	elapsed time.Duration
	paths   []Path
}

// measure times a loop after a warm-up. Zero rounds means enough for measureTime.
func (s *session) measure(ctx context.Context, run loop, rounds int) (_ measurement, err error) {
	if rounds == 0 {
		rounds, err = s.calibrate(ctx, run)
		if err != nil {
			return measurement{}, err
		}
	}
	if err := run(ctx, rounds/10+1); err != nil {
		return measurement{}, err
	}
	before := s.peer.Paths()
	elapsed, err := s.timed(ctx, run, rounds)
	return measurement{rounds, elapsed, shares(before, s.peer.Paths())}, err
}

func (s *session) calibrate(ctx context.Context, run loop) (rounds int, err error) {
	for rounds = 1; ; rounds *= 2 {
		elapsed, err := s.timed(ctx, run, rounds)
		if err != nil {
			return 0, err
		}
		if elapsed >= calibrationTime {
			return max(1, int(time.Duration(rounds)*measureTime/elapsed)), nil
		}
	}
}

// timed runs a loop and gives both sides the sender's time for it.
func (s *session) timed(ctx context.Context, run loop, rounds int) (time.Duration, error) {
	start := time.Now()
	if err := run(ctx, rounds); err != nil {
		return 0, err
	}
	elapsed := binary.LittleEndian.AppendUint64(nil, uint64(time.Since(start)))
	var err error
	if s.role == Sender {
		err = s.peer.Send(ctx, tagElapsed, elapsed)
	} else {
		_, err = s.peer.Recv(ctx, tagElapsed, elapsed)
	}
	return max(1, time.Duration(binary.LittleEndian.Uint64(elapsed))), err
}
