package verbs

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/rdma"
)

// serveEvents takes a device's events, in a goroutine that does nothing else.
func (d *device) serveEvents() (more bool) {
	for {
		event, err := d.hw.NextEvent()
		switch {
		case errors.Is(err, unix.EAGAIN):
			return true
		case err != nil:
			d.port.mail.post(func() { d.lose(err) })
			return false
		}
		switch event.Kind {
		case rdma.PortChanged:
			d.rereadPorts()
		case rdma.ReceivesDrained:
			if drained, ok := d.drained.LoadAndDelete(event.QP); ok {
				close(drained.(chan struct{}))
			}
		case rdma.DeviceFailed:
			d.port.mail.post(func() { d.lose(errors.New("it reported a fatal error")) })
		}
	}
}

func (d *device) rereadPorts() {
	states, err := readPorts(d.name, d.hw)
	if err != nil {
		d.port.log.Warn("cannot read the state of an RDMA device", "device", d.name, "reason", err)
		return
	}
	for _, x := range d.exchanges {
		x.settle(x.selected.narrow(states[x.selected.number-1]))
	}
	d.port.mail.post(d.port.announceRails)
}

// lose gives up on the device for good. Its sessions end without its help.
func (d *device) lose(cause error) {
	if d.lost {
		return
	}
	d.lost = true
	d.port.log.Warn("an RDMA device has failed or been removed", "device", d.name, "reason", cause)
	d.cancel(fmt.Errorf("%s has failed or been removed: %w", d.name, cause))
	// A dead channel stays readable, which would keep the engine awake.
	_ = unix.EpollCtl(d.port.epoll, unix.EPOLL_CTL_DEL, d.queue.FD(), nil) // it was added, so this works
	d.port.mail.post(d.port.announceRails)
}
