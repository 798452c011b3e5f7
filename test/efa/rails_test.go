//go:build efa

package efa

import (
	"math"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/testutil/efatest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestFourDevicesShareLargeMessages(t *testing.T) {
	onProfiles(t, func(t *testing.T, profile efatest.Profile) {
		p := connectedPair(t, profile, 4, onlyEFA)
		// The receiver reads where it can, and otherwise the sender sends.
		movers := p.here.Devices
		if profile.Read {
			movers = p.there.Devices
		}
		for _, d := range movers {
			d.Throttle(40 * mib)
		}
		// Shares follow measured speed, which load distorts for a while.
		stream := lab.StartStream(p.a, p.b, lab.Workload{Sizes: []int{4 * mib}, Window: 4})
		lab.Await(t, "each device has moved at least an eighth", func() bool {
			least, total := math.MaxInt, 0
			for _, d := range movers {
				moved := d.Counters().Bytes
				least, total = min(least, moved), total+moved
			}
			return total > 32*mib && least > total/8
		})
		stream.Finish()
		p.converse()
		p.close()
	})
}

func TestACutDeviceIsLeftAndTakenBack(t *testing.T) {
	onProfiles(t, func(t *testing.T, profile efatest.Profile) {
		p := connectedPair(t, profile, 2, onlyEFA)
		streams := p.startDuplex(mixed)
		for i, d := range p.here.Devices {
			other := p.here.Devices[1-i]
			p.awaitPayload(d)
			// Losses count against their sender, and one end may be out of credit and send nothing.
			dropped := func() int { return d.Counters().Dropped + p.there.Devices[i].Counters().Dropped }
			before := dropped()
			d.Cut()
			lab.Await(t, "the cut loses a packet", func() bool { return dropped() > before })
			p.awaitActiveDevices(other.Name)
			streams.advance(4 * mib)
			d.Mend()
			p.awaitActiveDevices("efa_0", "efa_1")
		}
		p.awaitPayload(p.here.Devices...)
		streams.finish()
		p.close()
	})
}

func TestADeviceLostInMidStreamLosesNothing(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*efatest.Device){
		"unplugged":        (*efatest.Device).Remove,
		"halted":           (*efatest.Device).Halt,
		"queue pair fault": func(d *efatest.Device) { d.Fail(efatest.QPFault, 1) },
		"post refused":     func(d *efatest.Device) { d.Refuse(efatest.PostSend, 0, syscall.EINVAL) },
	} {
		t.Run(name, func(t *testing.T) {
			onProfiles(t, func(t *testing.T, profile efatest.Profile) {
				p := connectedPair(t, profile, 2, onlyEFA)
				streams := p.startDuplex(mixed)
				p.awaitPayload(p.here.Devices[0])
				lose(p.here.Devices[0])
				p.awaitActiveDevices("efa_1")
				streams.advance(4 * mib)
				streams.finish()
				assert.Len(t, p.a.Logged("WARN", "an EFA device has failed", "efa_0"), 1)
				p.close()
			}, extremes...)
		})
	}
}

func TestTCPTakesOverAndHandsBack(t *testing.T) {
	onProfiles(t, func(t *testing.T, profile efatest.Profile) {
		p := connectedPair(t, profile, 2, byDefault)
		streams := p.startDuplex(mixed)
		p.awaitPayload(p.here.Devices...)
		for _, d := range p.there.Devices {
			d.Cut()
		}
		p.awaitActiveDevices("lo")
		streams.advance(4 * mib)
		lab.Await(t, "a request times out", func() bool { return p.here.Devices[0].Counters().Errors[efatest.Unresponsive] > 0 })

		for _, d := range p.there.Devices {
			d.Mend()
		}
		p.awaitActiveDevices("efa_0", "efa_1")
		p.awaitPayload(p.here.Devices...)
		streams.finish()
		p.close()
	}, extremes...)
}

// With one device there is nowhere to fail over to, so the path must be made again.
func TestFailedRequestsOnTheOnlyDeviceLoseNothing(t *testing.T) {
	onProfiles(t, func(t *testing.T, profile efatest.Profile) {
		p := connectedPair(t, profile, 1, onlyEFA)
		streams := p.startDuplex(mixed)
		d := p.here.Devices[0]
		for _, status := range []efatest.Status{efatest.Unresponsive, efatest.Unreachable, efatest.Aborted, efatest.BadReply} {
			streams.advance(mib)
			d.Fail(status, 1)
			lab.Await(t, "the fault fires", func() bool { return d.Counters().Errors[status] > 0 })
		}
		streams.advance(4 * mib)
		streams.finish()
		p.close()
	}, extremes...)
}
