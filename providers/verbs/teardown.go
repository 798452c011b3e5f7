package verbs

import (
	"context"
	"time"
)

const (
	disconnects = 3

	// drainTimeout stands in for the event that receives are drained, which not every device sends.
	drainTimeout = 250 * time.Millisecond
)

// tearDown ignores errors: only a device that has been removed gives any.
func (s *session) tearDown() {
	if s.qp != nil {
		_ = s.device.gates.finishing.do(context.Background(), s.qp.Fail)
		s.send(disconnect)
	}
	if s.user != nil {
		s.drain()
	}
	s.closeLink()
	if s.qp != nil {
		s.device.drained.Delete(s.qp.Number())
		_ = s.device.gates.finishing.do(context.Background(), s.qp.Close)
	}
	if s.user != nil {
		s.device.port.calls.Post(s.user.released)
	}
	if s.qp != nil {
		s.repeatDisconnect()
		if s.device.port.ctx.Err() != nil {
			s.send(shutdown)
		}
	}
	if s.handle != nil {
		_ = s.device.gates.resolving.do(context.Background(), s.handle.Close)
	}
	s.leaveHalfOpen()
	s.manager.removeSession(s)
}

// drain returns when Poll has finished with the queue pair. Destroying it any
// sooner could discard completions, and with them shared receive buffers.
func (s *session) drain() {
	s.afterDrain(func() { s.user.failed(context.Cause(s.ctx)) })
	if s.qp == nil || !s.carriesFrames() {
		return
	}
	// The device may still hold a buffer for a message that was cut short.
	select {
	case <-s.drained:
	case <-time.After(drainTimeout):
	case <-s.device.ctx.Done():
	}
	s.afterDrain(func() {})
}

// afterDrain has Poll serve all that has completed and then make the call. It waits
// for that, unless the port closes.
func (s *session) afterDrain(call func()) {
	p, done := s.device.port, make(chan struct{})
	p.calls.Post(func() {
		s.device.poller.AfterDrain(func() {
			call()
			close(done)
		})
	})
	select {
	case <-done:
	case <-p.ctx.Done():
	}
}

// repeatDisconnect makes up for a lost datagram. If all are lost, the peer finds
// out when it next sends.
func (s *session) repeatDisconnect() {
	for attempt := range disconnects - 1 {
		select {
		case <-s.hungUp:
			return
		case <-s.device.ctx.Done():
			return
		case <-time.After(firstResend << attempt):
			s.send(disconnect)
		}
	}
}
