//go:build plugins

package backend

import (
	"errors"
	"slices"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/container/bufpool"
	"github.com/weft-fabric/weft/internal/container/freelist"
	"github.com/weft-fabric/weft/internal/container/slots"
	"github.com/weft-fabric/weft/internal/engine"
	"github.com/weft-fabric/weft/internal/environment"
)

// An endpoint keeps tagged messages in the default space, where a Go program's are.
type endpoint struct {
	member
	fabric *fabric.Endpoint
	engine *engine.Endpoint // its inside, once it has a peer
	name   address.Short
	node   provider.ID

	av              *addressVector
	peers           []*fabric.Peer // by their place in av
	sends, receives outlet
	reads, writes   outlet
	caps            flags
	enabled, closed bool

	queue    fabric.Queue // whose ids are those of ops
	ops      slots.Table[*op]
	spare    freelist.List[op]
	copies   bufpool.Pool
	injected int // ops that hold a copy
	claimed  map[uintptr]*fabric.Message
	tagged   fabric.Space
	untagged untagged
	notices  fabric.Space // of writes that carry data

	// These are for the transfer that is being posted.
	lists [3][iovLimit][]byte
	small [queuedSize]byte
}

func openEndpoint(m member) (*endpoint, error) {
	own, err := fabric.Open(environment.Config())
	if err != nil {
		return nil, err
	}
	e := &endpoint{member: m, fabric: own, claimed: map[uintptr]*fabric.Message{}}
	e.tagged, e.untagged.space, e.notices = own.Space(""), own.Space("libfabric messages"), own.Space("libfabric writes")
	self, err := address.Parse(own.Addr().Token())
	if err == nil {
		e.node = self.Address.Node
		e.name, err = self.Address.Shorten(sharedKey())
	}
	for _, r := range m.regions {
		if err == nil {
			err = r.openOn(e)
		}
	}
	if err != nil {
		return nil, errors.Join(err, own.Close())
	}
	m.endpoints = append(m.endpoints, e)
	return e, nil
}

var allDirections = [...]flags{fiSend, fiRecv, fiRead, fiWrite}

func (e *endpoint) outlet(f flags) *outlet {
	switch {
	case f&fiSend != 0:
		return &e.sends
	case f&fiRead != 0:
		return &e.reads
	case f&fiWrite != 0:
		return &e.writes
	}
	return &e.receives
}

func (e *endpoint) bind(o object, directions flags) errno {
	if e.enabled {
		return eBadState
	}
	if o.home() != e.domain {
		return eInvalid
	}
	if av, ok := o.(*addressVector); ok && e.av == nil {
		e.av = av
		av.bindings++
		return 0
	}
	cq, isQueue := o.(*completionQueue)
	c, isCounter := o.(*counter)
	if isCounter && directions&(fiRemoteRead|fiRemoteWrite) != 0 {
		return eUnsupported
	}
	if isQueue && directions&fiSend != 0 {
		directions |= fiRead | fiWrite
	}
	var outlets []*outlet
	for _, direction := range allDirections {
		if directions&direction != 0 {
			outlets = append(outlets, e.outlet(direction))
		}
	}
	taken := func(out *outlet) bool { return isQueue && out.cq != nil || isCounter && out.counter != nil }
	if !isQueue && !isCounter || slices.ContainsFunc(outlets, taken) {
		return eInvalid
	}
	for _, out := range outlets {
		if isQueue {
			out.cq = cq
			cq.bindings++
		} else {
			out.counter = c
			c.bindings++
		}
	}
	return 0
}

func (e *endpoint) enable(caps flags) errno {
	switch {
	case e.av == nil:
		return eNoAV
	case caps&fiSend != 0 && e.sends == outlet{}, caps&fiRecv != 0 && e.receives == outlet{}:
		return eNoCQ
	}
	e.caps, e.enabled = caps, true
	return 0
}

func (e *endpoint) leave() errno {
	if e.av != nil {
		e.av.bindings--
	}
	for _, r := range e.regions {
		r.closeOn(e)
	}
	for _, direction := range allDirections {
		out := e.outlet(direction)
		if out.cq != nil {
			out.cq.bindings--
		}
		if out.counter != nil {
			out.counter.bindings--
		}
	}
	e.countInjected(-e.injected)
	e.closed, e.endpoints = true, slices.DeleteFunc(e.endpoints, func(other *endpoint) bool { return other == e })
	return e.member.leave()
}

// peer returns nil if the address vector has nothing there.
func (e *endpoint) peer(addr uint64) *fabric.Peer {
	if addr < uint64(len(e.peers)) && e.peers[addr] != nil {
		return e.peers[addr]
	}
	return e.newPeer(addr)
}

func (e *endpoint) newPeer(addr uint64) *fabric.Peer {
	if !e.av.has(addr) {
		return nil
	}
	whole, _ := e.av.names[addr].Expand(sharedKey(), e.node) // it was checked as it was inserted
	parsed, _ := fabric.ParseAddr(whole.Token())
	p, err := e.fabric.Peer(parsed)
	if err != nil {
		return nil
	}
	e.peers = append(e.peers, make([]*fabric.Peer, max(len(e.av.names)-len(e.peers), 0))...)
	e.peers[addr], e.engine = p, (*engine.Peer)(p).Endpoint()
	return p
}
