package job

import (
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric"
)

// noMember stands where there is no member.
const noMember = -1

// members are all the processes of a group, on both sides if it has two.
type members struct {
	process *process
	addrs   *addressTable
	list    []member

	mu     sync.Mutex // guards byPeer
	byPeer map[*fabric.Peer]int
}

type member struct {
	// peer is nil until first used. It is kept when it ends, since a member that
	// has gone stays gone, and its last messages are received through it.
	peer      atomic.Pointer[fabric.Peer]
	left      atomic.Bool // it has closed this group
	announced atomic.Bool // see Group.announce
}

func newMembers(p *process, r *addressTable) *members {
	return &members{process: p, addrs: r, list: make([]member, r.size()), byPeer: map[*fabric.Peer]int{}}
}

func (m *members) peer(i int) (*fabric.Peer, error) {
	if peer := m.list[i].peer.Load(); peer != nil {
		return peer, nil
	}
	addr, err := m.addrs.addr(i)
	if err != nil {
		return nil, err
	}
	peer, err := m.process.ep.Peer(addr)
	if err != nil {
		return nil, err
	}
	if first := m.list[i].peer.CompareAndSwap(nil, peer); first {
		m.process.callBacks.askIfUnanswered(peer, m.addrs.token(i))
	}
	return m.list[i].peer.Load(), nil
}

// find says which member a peer is.
func (m *members) find(peer *fabric.Peer) (int, bool) {
	if peer == nil {
		return noMember, false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if i, found := m.byPeer[peer]; found {
		return i, true
	}
	i, found := m.addrs.rankOf(peer.Addr())
	if !found {
		return noMember, false
	}
	m.byPeer[peer] = i
	m.list[i].peer.CompareAndSwap(nil, peer)
	return i, true
}

// gone reports whether a member is known to have closed the group or ended.
func (m *members) gone(i int) bool {
	peer := m.list[i].peer.Load()
	return m.list[i].left.Load() || peer != nil && hasEnded(peer)
}

// causeOfEnd says why a member is gone. One that only others have lost counts as lost.
func (m *members) causeOfEnd(i int) cause {
	switch peer := m.list[i].peer.Load(); {
	case m.list[i].left.Load():
		return causeClosed
	case peer != nil && hasEnded(peer):
		return causeOf(peer.Err())
	}
	return causeOf(fabric.ErrPeerLost)
}

func hasEnded(peer *fabric.Peer) bool {
	select {
	case <-peer.Done():
		return true
	default:
		return false
	}
}

// reportEnd records that the program is being told of a member's end, so that closing
// the endpoint need not repeat it.
func (m *members) reportEnd(i int) {
	if peer := m.list[i].peer.Load(); peer != nil {
		_ = peer.Err()
	}
}

// contacted lists the members whose peers have been used.
func (m *members) contacted() (list []int) {
	for i := range m.list {
		if m.list[i].peer.Load() != nil {
			list = append(list, i)
		}
	}
	return list
}

// tokens lists the addresses of a run of members. The caller must not change the list.
func (m *members) tokens(s span) []string { return m.addrs.tokens[s.first:][:s.count] }
