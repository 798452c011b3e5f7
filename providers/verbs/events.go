package verbs

import (
	"fmt"

	"github.com/weft-fabric/weft/internal/rdma"
)

// serveEvent runs in a goroutine that does nothing else.
func (d *device) serveEvent(event rdma.Event) {
	switch event.Kind {
	case rdma.PortChanged:
		d.rereadPorts()
	case rdma.ReceivesDrained:
		if drained, ok := d.drained.LoadAndDelete(event.QP); ok {
			close(drained.(chan struct{}))
		}
	}
}

func (d *device) rereadPorts() {
	states, err := d.port.settings.readPorts(d.name, d.hw)
	if err != nil {
		d.port.log.Warn("cannot read the state of an RDMA device", "device", d.name, "reason", err)
		return
	}
	for _, x := range d.managers {
		x.update(x.selected.narrow(states[x.selected.number-1]))
		x.closeParkedLinks()
	}
	d.port.calls.Post(d.port.announceRails)
}

// lose gives up on the device for good. Its sessions end without waiting for it.
func (d *device) lose(cause error) {
	if d.lost {
		return
	}
	d.lost = true
	d.port.log.Warn("an RDMA device has failed or been removed", "device", d.name, "reason", cause)
	d.cancel(fmt.Errorf("%s has failed or been removed: %w", d.name, cause))
	d.poller.Stop()
	d.port.epoll.Remove(d.queue.FD()) // its channel stays readable, and would keep the engine awake
	d.port.calls.Post(d.port.announceRails)
}
