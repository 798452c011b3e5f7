package verbs

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma/cm"
)

// A killed process's queue pairs fall silent, just as they do behind a cut cable. So each conn also holds a
// link in the kernel's connection manager. If that ends and nobody listens there any more, the peer has exited.
// The same question follows a dial that goes unanswered, in case the peer ended while there was no link.

const (
	// A dying process's listener may outlast its links, so it is called this many times.
	exitProbes = 4

	// probeTimeout is for a host that does not answer, or a process that is stopped.
	probeTimeout = 200 * time.Millisecond

	maxKnownListeners = 1 << 14
)

var errExited = fmt.Errorf("its host says that it has ended: %w", provider.ErrGone)

// An exitListener is an endpoint's presence in the connection manager. The zero value has none.
type exitListener struct {
	manager *cm.Manager
	ports   map[bool]uint16 // by whether it is for InfiniBand
}

// knownListeners are the peers' ports in the connection manager, as one of our ports has learnt them.
type knownListeners struct {
	mu    sync.Mutex // guards the rest
	ports map[address]uint16

	// A refusal counts only once a link has been made here. Until then it may mean that we ask wrongly.
	trusted bool
}

func (k *knownListeners) add(remote address, port uint16) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ports == nil || len(k.ports) == maxKnownListeners {
		k.ports = map[address]uint16{}
	}
	k.ports[remote] = port
}

func (k *knownListeners) trust() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.trusted = true
}

func (k *knownListeners) find(remote address) (port uint16, ok bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	port, ok = k.ports[remote]
	return port, ok && k.trusted
}

// listenForExits comes before any session.
func (p *port) listenForExits(open func() (*cm.Manager, error), chosen []choice) {
	e, err := &p.exits, error(nil)
	e.manager, err = open()
	e.ports = map[bool]uint16{}
	for _, c := range chosen {
		for _, s := range c.ports {
			if err == nil && e.ports[!s.Ethernet] == 0 {
				e.ports[!s.Ethernet], err = e.manager.Listen(!s.Ethernet)
			}
		}
	}
	if err != nil {
		p.log.Warn("on verbs alone, a killed peer will be noticed only after the peer timeout", "reason", err)
	}
}

func (e *exitListener) close() error {
	if e.manager == nil {
		return nil
	}
	return e.manager.Close()
}

// ourExitPort is zero if there is none.
func (s *session) ourExitPort() uint16 { return s.device.port.exits.ports[!s.local.port.Ethernet] }

func (s *session) makeLink() {
	if s.carriesFrames() && s.ourExitPort() != 0 {
		s.link = s.device.port.exits.manager.NewLink(uint64(s.id), s.qpInfo.QP)
	}
}

func (s *session) closeLink() {
	if s.link != nil {
		s.manager.hangUp(s.link)
	}
}

func (s *session) connectLink(ctx context.Context, port uint16, name uint64) error {
	l := s.local
	path := cm.Path{
		Local: l.GID, Remote: s.remote.GID, Interface: l.netdev, InfiniBand: !l.port.Ethernet,
		LocalLID: l.LID, RemoteLID: s.remote.LID, PartitionKey: l.partition.key, ServiceLevel: l.serviceLevel,
	}
	return s.link.Connect(ctx, path, port, name, func(command func() error) error { return s.device.gates.resolving.do(ctx, command) })
}

// awaitEnd returns why a connected session ended.
func (s *session) awaitEnd(dialled bool) error {
	if s.link != nil {
		select {
		case port := <-s.theirExitPort:
			s.watchForExit(port, dialled)
		case <-s.ctx.Done():
		}
	}
	<-s.ctx.Done()
	return context.Cause(s.ctx)
}

func (s *session) watchForExit(port uint16, dialled bool) {
	known := &s.manager.listeners
	if port == 0 {
		return
	}
	known.add(s.remote, port)
	if dialled {
		s.yieldToDials()
		if err := s.connectLink(s.ctx, port, uint64(s.id.other())); err != nil {
			if s.ctx.Err() == nil {
				s.device.port.log.Info("cannot watch a peer for its exit", "device", s.local.rail.Device, "reason", err)
			}
			return
		}
		known.trust()
	}
	s.link.Wait(s.ctx)
	if s.link.Made() {
		known.trust()
	}
	for attempt := 0; attempt < exitProbes && s.ctx.Err() == nil; attempt++ {
		s.probeForExit()
		select {
		case <-time.After(firstResend << attempt):
		case <-s.ctx.Done():
		}
	}
}

// yieldToDials lets a burst of them go first, since they can time out and a link cannot.
func (s *session) yieldToDials() {
	const burst, mostWaits = 4, 50
	for range mostWaits {
		if s.ctx.Err() != nil || s.manager.requesting.Load()+s.manager.halfOpen.Load() < burst {
			return
		}
		time.Sleep(firstResend)
	}
}

// probeForExit ends every session with the peer, this one too, if its listener has gone. It uses up the link.
func (s *session) probeForExit() {
	p := s.device.port
	port, ok := s.manager.listeners.find(s.remote)
	if !ok || s.link == nil {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, probeTimeout)
	defer cancel()
	s.closeLink()
	s.link = p.exits.manager.NewLink(uint64(newSessionID()), s.qpInfo.QP)
	if err := s.connectLink(ctx, port, 0); errors.Is(err, cm.ErrNoListener) {
		p.endSessionsWith(s.remote.Nonce, errExited)
	}
}
