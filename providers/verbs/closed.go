package verbs

import (
	"fmt"
	"slices"
	"sync"

	"github.com/weft-fabric/weft/fabric/provider"
)

const maxClosedPeers = 1024

var errPeerClosed = fmt.Errorf("the peer has closed its RDMA ports: %w", provider.ErrGone)

// closedPeers are the endpoints that sent a shutdown most recently. Nothing refuses
// a dial to a closed port, so without them only the peer timeout would tell.
type closedPeers struct {
	mu     sync.Mutex // guards nonces
	nonces []uint64
}

func (d *closedPeers) add(nonce uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Contains(d.nonces, nonce) {
		d.nonces = append(d.nonces, nonce)
		d.nonces = d.nonces[max(0, len(d.nonces)-maxClosedPeers):]
	}
}

func (d *closedPeers) has(nonce uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Contains(d.nonces, nonce)
}
