package job

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/launch/launcher"
)

// This file gets ranks to each other through firewalls and NATs that let only some calls in.

// openBeside opens the rank's endpoint, on another port than the rendezvous if it has the choice.
func openBeside(l *launcher.Launcher, config fabric.Config, listen string) (*fabric.Endpoint, error) {
	ep, err := fabric.Open(config)
	if err != nil || l.Port == 0 || tcpPort(ep.Addr()) != l.Port {
		return ep, err
	}
	other, err := fabric.Open(config)
	if err != nil && l.Rank != 0 {
		return ep, nil // it is likely on another host
	}
	_ = ep.Close() // it has had no peer
	if err == nil {
		return other, nil
	}
	// That is the only port that it may have, and it gets it after the rendezvous.
	host, _, _ := net.SplitHostPort(listen)
	config.Listen, config.TCPPortLow, config.TCPPortHigh = net.JoinHostPort(host, "0"), 49152, 65535
	return fabric.Open(config)
}

func tcpPort(addr fabric.Addr) uint16 {
	target, _ := address.Parse(addr.Token()) // it is our own
	for _, rail := range target.Address.RailsOf(address.TCP) {
		at, _ := address.DecodeSocket(rail.Addr)
		return at.Port()
	}
	return 0
}

// takeRendezvousPort has rank 0's endpoint listen where the others are known to get through, as
// soon as the rendezvous has left. The result frees the port, unless the job seems to need it.
func takeRendezvousPort(ctx context.Context, ep *fabric.Endpoint, hints launcher.Hints) (freeIfUnused func()) {
	if hints.Port == 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	taken := make(chan func(), 1)
	go func() {
		defer close(taken)
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			if free, err := ep.ListenAlso(hints.Port); err == nil {
				taken <- free
				return
			}
		}
	}()
	return func() {
		cancel()
		usesPort := func(peer fabric.PeerStats) bool {
			return slices.ContainsFunc(peer.Paths, func(p fabric.PathInfo) bool { return p.LocalAddr.Port() == hints.Port })
		}
		if free := <-taken; free != nil && !hints.Translated && !slices.ContainsFunc(ep.Stats().Peers, usesPort) {
			free()
		}
	}
}

// callBackAfter is how long a rank waits for its own call to get through, before it asks to be called.
const callBackAfter = 150 * time.Millisecond

var callBackID = worldID.derive("call back")

// callBacks pass a request to be called along the tree by which the job joined, whose
// connections are known to work.
type callBacks struct {
	process *process
	tree    tree
}

// askIfUnanswered follows the first use of a peer, which may be of another job.
func (c callBacks) askIfUnanswered(peer *fabric.Peer, token string) {
	p := c.process
	if c.tree.size <= 2 || sameNode(token, p.addrs.token(p.rank)) {
		return
	}
	time.AfterFunc(callBackAfter, func() {
		if rank, found := p.addrs.rankOfToken(token); found && !hasEnded(peer) && len(peer.Paths()) == 0 {
			c.pass(notice{Kind: noticeCallBack, About: callBackID, Member: int32(rank), Number: uint64(p.rank)})
		}
	})
}

func sameNode(a, b string) bool {
	first, errFirst := address.Parse(a)
	second, errSecond := address.Parse(b)
	return errFirst == nil && errSecond == nil && first.Address.Node == second.Address.Node
}

// pass takes a request one step on. At its end, any message makes the call.
func (c callBacks) pass(request notice) {
	callee, caller := int(request.Number), int(request.Member)
	if request.Kind != noticeCallBack || request.Number >= uint64(c.tree.size) || caller < 0 || caller >= c.tree.size {
		return
	}
	next := callee
	if caller == c.tree.rank {
		request = notice{}
	} else {
		next = c.tree.toward(caller)
	}
	if peer, err := c.process.world.members.peer(next); err == nil {
		c.process.notices.send(peer, request, nil)
	}
}
