package tcp

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/sys/sock"
)

// rescanPause is the wait after a failure, and between scans where the kernel tells of no changes.
const rescanPause = 2 * time.Second

// A monitor follows links and addresses as they come and go. Listing them can
// block on a kernel lock, so a goroutine does it.
type monitor struct {
	selection       selection
	scanning, stale bool
	retrying        bool // after a scan or a listener has failed
	lastFailure     string
	scans           sync.WaitGroup
	result          atomic.Pointer[scanResult]
}

type scanResult struct {
	found inventory
	err   error
}

func (pt *port) subscribe() error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|sock.Flags, unix.NETLINK_ROUTE)
	if err != nil {
		return sock.Explain("netlink socket", err)
	}
	groups := &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR}
	if err := unix.Bind(fd, groups); err != nil {
		sock.Close(fd)
		return sock.Explain("netlink bind", err)
	}
	return pt.poller.Add(fd, unix.EPOLLIN, func(uint32) {
		// Any event, or a notice that some were lost, means the same: look again.
		_, _ = sock.Recv(fd, pt.input)
		pt.stale = true
		pt.startScan()
	})
}

// scanRegularly stands in for a subscription.
func (pt *port) scanRegularly() {
	pt.poller.After(rescanPause, func() {
		pt.stale = true
		pt.startScan()
		pt.scanRegularly()
	})
}

// forbidden reports whether a sandbox, and not a shortage, is the cause.
func forbidden(err error) bool {
	return slices.ContainsFunc([]error{unix.EPERM, unix.EACCES, unix.EAFNOSUPPORT, unix.EPROTONOSUPPORT, unix.EOPNOTSUPP, unix.EINVAL, unix.ENOSYS},
		func(cause error) bool { return errors.Is(err, cause) })
}

func (pt *port) startScan() {
	if pt.scanning || !pt.stale {
		return
	}
	pt.scanning, pt.stale = true, false
	pt.scans.Go(func() {
		found, err := scan()
		pt.result.Store(&scanResult{found, err})
		pt.host.Wake()
	})
}

func (pt *port) collectScan() bool {
	if !pt.scanning {
		return false
	}
	result := pt.result.Swap(nil)
	if result == nil {
		return false
	}
	pt.scanning = false
	if result.err != nil {
		pt.retryLater("cannot follow a change of interfaces", result.err)
	} else if changed := pt.updateRails(result.found); changed {
		pt.host.RailsChanged()
	}
	pt.startScan()
	return true
}

// retryLater covers a transient shortage, such as of descriptors.
func (pt *port) retryLater(what string, err error) {
	if text := err.Error(); text != pt.lastFailure {
		pt.lastFailure = text
		pt.log.Warn(what, "reason", err)
	}
	if !pt.retrying {
		pt.retrying = true
		pt.poller.After(rescanPause, func() {
			pt.retrying, pt.stale = false, true
			pt.startScan()
		})
	}
}
