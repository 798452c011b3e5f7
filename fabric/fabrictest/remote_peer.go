package fabrictest

import (
	"context"

	"github.com/weft-fabric/weft/fabric"
)

// A peer is a fabric.Peer in either process. Two are equal if their Peers are.
type peer struct{ handle[*fabric.Peer] }

func (t *testCase) peerOf(p *fabric.Peer, err error) (peer, error) { return peer{store(t, p)}, err }

func (p peer) Addr() fabric.Addr               { return p.t.parseAddr(peerToken(p)) }
func (p peer) Paths() []fabric.PathInfo        { return peerPaths(p) }
func (p peer) Flush(ctx context.Context) error { return peerFlush(p, ctx) }
func (p peer) Err() error                      { return peerErr(p) }
func (p peer) Close() error                    { return peerClose(p) }

func (p peer) awaitEnd(what string) {
	p.t.require(peerEnds(p, p.t.ctx), "gave up waiting for %s", what)
}

var (
	peerName  = remote(func(p peer) string { return p.local().String() })
	peerToken = remote(func(p peer) string { return p.local().Addr().Token() })
	peerFlush = remote(func(p peer, ctx context.Context) error { return p.local().Flush(ctx) })
	peerErr   = remote(func(p peer) error { return p.local().Err() })
	peerClose = remote(func(p peer) error { return p.local().Close() })
	peerPaths = remote(func(p peer) []fabric.PathInfo {
		paths := p.local().Paths()
		for i := range paths {
			paths[i].Err = portable(paths[i].Err)
		}
		return paths
	})
	// peerEnds says whether Done is closed before ctx ends.
	peerEnds = remote(func(p peer, ctx context.Context) bool {
		select {
		case <-p.local().Done():
			return true
		case <-ctx.Done():
			return false
		}
	})
)
