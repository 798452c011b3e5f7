package verbs

import (
	"context"
	"sync"

	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/cm"
)

// Soft-RoCE stops a datagram queue pair that sends with no route. A hang-up goes on the kernel's own,
// which every program on the device needs and nothing restarts. So it waits while the port is down.

// parkedLinks are the links that await their port's return.
type parkedLinks struct {
	mu    sync.Mutex // guards links, and is held while the port's state is read
	links []*cm.Link
}

func (x *manager) hangUp(link *cm.Link) {
	x.parked.mu.Lock()
	x.parked.links = append(x.parked.links, link)
	x.parked.mu.Unlock()
	x.closeParkedLinks()
}

func (x *manager) closeParkedLinks() {
	for _, link := range x.takeParkedLinks() {
		_ = x.device.gates.resolving.do(context.Background(), func() error { link.Close(); return nil })
	}
}

// takeParkedLinks asks the device, since a send can fail before the port's event is served.
func (x *manager) takeParkedLinks() (links []*cm.Link) {
	x.parked.mu.Lock()
	defer x.parked.mu.Unlock()
	if hw := x.device.hw; hw.Limits().Vendor == rdma.SoftRoCE {
		port, err := hw.Port(x.selected.number)
		if err == nil && port.State != rdma.PortActive {
			return nil
		}
	}
	links, x.parked.links = x.parked.links, nil
	return links
}
