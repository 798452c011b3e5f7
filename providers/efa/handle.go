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
// The peer's RDMA reads need it too: a device serves only those that it has a handle for.
//
// Work for a device that has gone silent keeps its queue entry until ours gives up, so the
// connections to one device are rationed together.
type handle struct {
	rdma.Handle
	users      int
	ops        int
	answers    uint32 // counts the operations that the device has answered
	responsive bool   // since the handle was made, or an operation last timed out
}

// mayStart lets a remote device have half of the queue entries that others leave, or one until
// it answers. Without a limit on retries, one for a stopped process would never come back.
func (d *device) mayStart(h *handle) bool {
	free := d.maxOps - d.ops.Len()
	if !h.responsive && d.Has(rdma.CanLimitRetries) {
		free = min(free, 1)
	}
	return h.ops < free
}

// depth is how much of its full depth a connection may have in flight. It falls as the queue
// fills, so that stalled connections leave room for the rest.
func (d *device) depth(full int) int { return (full*(d.maxOps-d.ops.Len()) + d.maxOps - 1) / d.maxOps }

func (h *handle) completed(f fault) {
	h.ops--
	h.responsive = !f.timeout()
	if h.responsive {
		h.answers++
	}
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
	h.users--
	if h.users == 0 {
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
