package efatest

import (
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// A Device is one adapter of an [Instance]. Its faults have begun when their
// methods return.
type Device struct {
	Name string

	instance *Instance
	index    int
}

// A Status is the vendor_err of a completion.
type Status int

// These are the device's own numbers.
const (
	Flushed Status = iota + 1
	QPFault
	Unsupported
	BadAH
	BadLocalKey
	TooLong
	BadRemoteKey
	Aborted
	BadQPN
	NotReady
	ReceiveTooShort
	BadReply
	Unresponsive // 13: the peer has stopped answering
	UnknownPeer
	Unreachable // 15: the peer never answered

	FeatureMismatch Status = 18
)

// A Call is a request that [Device.Refuse] can fail.
type Call int

// The order is that of enum call in abi.h.
const (
	Open Call = iota + 1
	QueryDevice
	QueryPort
	QueryGID
	AllocPD
	Register
	Deregister
	CreateAH
	DestroyAH
	CreateChannel
	CreateCQ
	DestroyCQ
	CreateQP
	ModifyQP
	DestroyQP
	PostSend
)

// Counters are a device's totals, over all processes.
type Counters struct {
	// Its requests that took effect, and their payload.
	Sends, Reads, Writes, Bytes int

	Departures    int // its requests that have been put on the wire
	Receives      int // posted receives that were used
	Reordered     int // its requests that took effect after a later one
	NotReady      int // its attempts that found no receive posted
	Dropped       int // its attempts that the network lost
	Garbled       int // its sends that Garble changed
	Orphans       int // its requests that arrived after their queue pair had ended
	ReusedNumbers int // queue pairs that got an earlier one's number
	Doorbells     int // at most one for each batch posted
	Interrupts    int // events on completion channels
	Registrations int
	Refused       int // calls that Refuse failed, other than PostSend

	// Errors counts failed completions by Status.
	Errors [FeatureMismatch + 1]int

	// What exists now.
	RegisteredBytes, Regions, Handles, QueuePairs int
}

// Counters reads the device's counters.
func (d *Device) Counters() Counters { return d.command("count") }

// Cut loses every packet to or from the device. As on hardware, no event says so
// and the port stays active.
func (d *Device) Cut() { d.command("cut", 1) }

// Mend undoes Cut. Requests that have not yet timed out then go through.
func (d *Device) Mend() { d.command("cut", 0) }

// Delay makes the requests that are posted from now on take this long to arrive. A
// send, or a write of one packet, arrives even if its program has died meanwhile.
func (d *Device) Delay(delay time.Duration) { d.command("delay", int(delay)) }

// Throttle gives the device's own requests a speed. Without one, all devices share one
// process's time, and none is any faster for being given less.
func (d *Device) Throttle(bytesPerSecond int) { d.command("throttle", bytesPerSecond) }

// SetPart gives the device a PCI part number, before it is opened. Reads fail between 0xefa0 and any other.
func (d *Device) SetPart(part int) { d.command("part", part) }

// Fail makes the device's next requests complete with this status, undelivered.
func (d *Device) Fail(status Status, requests int) { d.command("fail", int(status), requests) }

// Refuse makes a call fail once, after letting skip of its kind through. PostSend
// ignores skip, and fails once on each queue pair that exists. An errno of zero
// withdraws the refusal.
func (d *Device) Refuse(call Call, skip int, errno syscall.Errno) {
	d.command("refuse", int(call), skip, int(errno))
}

// RefuseAll makes a call other than PostSend fail until the refusal is withdrawn.
func (d *Device) RefuseAll(call Call, errno syscall.Errno) { d.Refuse(call, -1, errno) }

// Garble inverts one byte in each of the next sends that have it. No device does
// that, but a peer with a bug or of another release has the same effect.
func (d *Device) Garble(offset, sends int) { d.command("garble", offset, sends) }

// Halt puts the device's queue pairs in the error state, which flushes their work.
func (d *Device) Halt() { d.command("halt") }

// Remove unplugs the device for good. Its users get a fatal event and no more
// completions, and can only destroy what they have.
func (d *Device) Remove() {
	d.command("remove")
	must(d.instance.network.t, os.Remove(filepath.Join(d.instance.classDir(), d.Name)))
}

func (d *Device) command(verb string, args ...int) Counters {
	n := d.instance.network
	n.t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.command(verb, append([]int{d.index}, args...)...)
}
