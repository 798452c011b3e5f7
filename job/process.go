package job

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/weft-fabric/weft/fabric"
)

// A process is what all the groups of one rank share.
type process struct {
	*session
	notices   *noticeRouter
	callBacks callBacks
	world     *Group
	parent    *Group

	// lifetime ends when the world closes, and with it every Accept and Connect.
	lifetime context.Context
	end      context.CancelFunc

	closed sync.Once

	// naming is held for reading by each call that uses names, so that close can wait
	// for them. A program may exit right after, and a launcher takes no more requests.
	naming sync.RWMutex

	mu       sync.Mutex // guards children
	children []*childJob
}

const worldID groupID = 0

// newWorld makes the group of all the job's ranks.
func newWorld(ctx context.Context, s *session) (*Group, error) {
	p := &process{session: s, notices: newNoticeRouter(s.ep)}
	p.lifetime, p.end = context.WithCancel(context.Background())
	p.callBacks = callBacks{p, tree{s.rank, s.addrs.size()}}
	p.notices.register(callBackID, func(n receivedNotice) { p.callBacks.pass(n.notice) })
	p.world = p.newPermanentGroup(worldID, s.addrs, s.rank)
	s.ep.LabelPeers(p.labelOf)
	go p.notices.run() // only now, or it would drop a notice from a quicker rank
	if s.parent != "" {
		var err error
		p.parent, err = p.world.ConnectPort(ctx, s.parent)
		if err != nil {
			return nil, errors.Join(err, p.close())
		}
	}
	return p.world, nil
}

// labelOf names a rank of this job in a dump.
func (p *process) labelOf(addr fabric.Addr) string {
	if rank, found := p.addrs.rankOf(addr); found {
		return fmt.Sprint("world rank ", rank)
	}
	return ""
}

// nameRanksIn adds world ranks to the peers in the endpoint's reports of loss.
func (p *process) nameRanksIn(err error) {
	switch err := err.(type) { //nolint:errorlint // it must reach every report, not the first
	case interface{ Unwrap() []error }:
		for _, report := range err.Unwrap() {
			p.nameRanksIn(report)
		}
	case *fabric.OpError:
		for rank := range p.addrs.size() {
			if addr, _ := p.addrs.addr(rank); addr.String() == err.Peer { // a bad token matches nothing
				err.Peer = fmt.Sprintf("%s (%s)", err.Peer, p.labelOf(addr))
				return
			}
		}
	}
}

func (p *process) close() (err error) {
	p.closed.Do(func() {
		p.world.stop()
		p.end()
		err = p.ep.Close()
		p.nameRanksIn(err)
		<-p.notices.stopped
		p.naming.Lock()
		err = errors.Join(err, p.session.close())
		p.naming.Unlock()
		err = errors.Join(err, p.reapChildren())
	})
	return err
}
