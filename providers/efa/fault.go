package efa

import (
	"fmt"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
)

// A fault is the vendor code of a failed completion. It says more than the status,
// which libraries give as a general error for any code that is newer than they are.
type fault uint32

// The codes are those of rdma-core's providers/efa/efa_io_defs.h.
const (
	noFault      fault = 0
	flushed      fault = 1
	brokenQP     fault = 2
	unsupported  fault = 3
	badHandle    fault = 4
	badLocalKey  fault = 5
	tooLong      fault = 6
	notExposed   fault = 7
	aborted      fault = 8
	noSuchQP     fault = 9
	notReady     fault = 10
	shortReceive fault = 11
	badResponse  fault = 12
	unresponsive fault = 13
	unknownPeer  fault = 14
	unreachable  fault = 15
	mismatch     fault = 18

	highestFault = mismatch

	unexplained fault = 1<<32 - 1 // a failure without a vendor code
)

const reportIt = ": this is a bug in Weft or in the efa driver; please report it"

var faultAdvice = map[fault]string{
	flushed:      "the queue pair has failed: see what dmesg says of the efa driver",
	brokenQP:     "the device has a fault in its queue pair: see what dmesg says of the efa driver",
	unsupported:  "the device does not offer an operation that it claims" + reportIt,
	badHandle:    "the device does not know the address handle" + reportIt,
	badLocalKey:  "a local buffer was not registered" + reportIt,
	tooLong:      "a message was over the device's limit" + reportIt,
	notExposed:   "the peer's memory is no longer exposed",
	aborted:      "the peer's device reset the connection: the peer has probably ended",
	noSuchQP:     "the peer's queue pair no longer exists",
	notReady:     "the peer has no receive posted",
	shortReceive: "the peer's receive buffer is too small: run the same release of Weft on both sides",
	badResponse:  "the peer's device gave an unexpected answer: see what dmesg says of the efa driver on both instances",
	unresponsive: "the peer's device has stopped answering: check that its instance is running, and that the security group has not changed",
	unknownPeer:  "the peer's device has no address handle for ours: the peer has closed the connection",
	unreachable: "the peer's device has never answered: the security group must allow all traffic to and from itself, " +
		"inbound and outbound, and both instances must be running in the same VPC and availability zone",
	mismatch: "the two devices differ in what they offer: use one instance type, and the same efa driver, on both sides",
}

func faultOf(done *rdma.Completion) fault {
	switch {
	case done.Status == 0:
		return noFault
	case done.Vendor == 0:
		return unexplained
	}
	return fault(done.Vendor)
}

// fatal reports whether the device is of no further use.
func (f fault) fatal() bool { return f == flushed || f == brokenQP }

// timeout reports whether the peer's device gave no answer.
func (f fault) timeout() bool { return f == unresponsive || f == unreachable }

func (f fault) Error() string {
	advice, known := faultAdvice[f]
	if !known {
		advice = "the device reported a failure: see what dmesg says of the efa driver"
	}
	if f == unexplained {
		return advice
	}
	return fmt.Sprintf("%s (EFA error %d)", advice, uint32(f))
}

// Is makes a missing queue pair evidence of an exit: the kernel destroys those of a
// process that ends, and the device still answers for them.
func (f fault) Is(target error) bool { return f == noSuchQP && target == provider.ErrGone }

// warnOnce is for faults that would otherwise leave traffic on tcp unnoticed.
func (d *device) warnOnce(f fault, message string, reason error) {
	if !d.warned[f] {
		d.warned[f] = true
		d.port.log.Warn(message, "device", d.name, "reason", reason)
	}
}
