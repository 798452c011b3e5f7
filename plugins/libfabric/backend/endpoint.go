//go:build plugins

package backend

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/container/slots"
	"github.com/weft-fabric/weft/internal/setting"
)

// An endpoint keeps tagged messages in the default space, where a Go program's are.
type endpoint struct {
	member
	fabric *fabric.Endpoint
	name   address.Short
	node   provider.ID

	av              *addressVector
	peers           map[uint64]*fabric.Peer // by their place in av
	sends, receives outlet
	caps            flags
	enabled, closed bool

	queue    fabric.Queue // whose ids are those of ops
	ops      slots.Table[*op]
	spare    []*op
	injected int // ops that hold a copy
	claimed  map[uintptr]*fabric.Message
	untagged untagged
	buffers  [iovLimit][]byte // of the transfer that is being posted
}

func openEndpoint(m member) (*endpoint, error) {
	// FI_PROVIDER is libfabric's here, so the default must be given.
	own, err := fabric.Open(fabric.Config{Provider: cmp.Or(setting.Tidy(os.Getenv("WEFT_PROVIDER")), "^weft")})
	if err != nil {
		return nil, err
	}
	e := &endpoint{member: m, fabric: own, peers: map[uint64]*fabric.Peer{}, claimed: map[uintptr]*fabric.Message{}}
	e.untagged.space = own.Space("libfabric messages")
	self, err := address.Parse(own.Addr().Token())
	if err == nil {
		e.node = self.Address.Node
		e.name, err = self.Address.Shorten(sharedKey())
	}
	if err != nil {
		return nil, errors.Join(err, own.Close())
	}
	m.endpoints = append(m.endpoints, e)
	return e, nil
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
	var outlets []*outlet
	if directions&fiSend != 0 {
		outlets = append(outlets, &e.sends)
	}
	if directions&fiRecv != 0 {
		outlets = append(outlets, &e.receives)
	}
	cq, isQueue := o.(*completionQueue)
	c, isCounter := o.(*counter)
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
	for _, out := range []outlet{e.sends, e.receives} {
		if out.cq != nil {
			out.cq.bindings--
		}
		if out.counter != nil {
			out.counter.bindings--
		}
	}
	e.closed, e.endpoints = true, slices.DeleteFunc(e.endpoints, func(other *endpoint) bool { return other == e })
	return e.member.leave()
}

// peer returns nil if the address vector has nothing there.
func (e *endpoint) peer(addr uint64) *fabric.Peer {
	if p := e.peers[addr]; p != nil || !e.av.has(addr) {
		return p
	}
	whole, _ := e.av.names[addr].Expand(sharedKey(), e.node) // it was checked as it was inserted
	parsed, err := fabric.ParseAddr(whole.Token())
	if err == nil {
		e.peers[addr], _ = e.fabric.Peer(parsed)
	}
	return e.peers[addr]
}
