package verbs

import (
	"fmt"
	"slices"
	"sync"

	"github.com/weft-fabric/weft/fabric/provider"
)

const maxDepartures = 1024

var errDeparted = fmt.Errorf("the peer has closed its RDMA ports: %w", provider.ErrGone)

// departures are the endpoints that said farewell most recently. Nothing refuses
// a dial to a closed port, so without them only the peer timeout would tell.
type departures struct {
	mu     sync.Mutex // guards nonces
	nonces []uint64
}

func (d *departures) add(nonce uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Contains(d.nonces, nonce) {
		d.nonces = append(d.nonces, nonce)
		d.nonces = d.nonces[max(0, len(d.nonces)-maxDepartures):]
	}
}

func (d *departures) has(nonce uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Contains(d.nonces, nonce)
}
