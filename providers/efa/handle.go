package efa

import (
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/rdma"
)

// A handle is the address handle for one remote device. Every connection to any
// endpoint on that device shares it, as a device has only so many.
//
// The peer's RDMA reads and writes need it too: a device serves only those that it has a handle for.
type handle struct {
	rdma.Handle
	users int
}

func (d *device) acquire(remote gid) (*handle, error) {
	h := d.handles[remote]
	if h == nil {
		made, err := d.hw.NewHandle(rdma.Route{GID: remote, Port: onlyPort, Global: true})
		if err != nil {
			return nil, fmt.Errorf("%s cannot address %v (%w): %s", d.name, netip.AddrFrom16(remote), err, handleAdvice(err))
		}
		h = &handle{Handle: made}
		d.handles[remote] = h
	}
	h.users++
	return h, nil
}

// release needs the user's work to have completed, since it would fail with the handle.
func (d *device) release(remote gid) {
	h := d.handles[remote]
	if h.users--; h.users == 0 {
		delete(d.handles, remote)
		_ = h.Close() // only a device that has been removed refuses
	}
}

func handleAdvice(err error) string {
	if errors.Is(err, unix.ENOMEM) {
		return "it has run out of address handles; run fewer processes on this instance, or spread them over its devices with FI_EFA_IFACE"
	}
	return "check that both instances are running, in the same VPC and availability zone"
}
