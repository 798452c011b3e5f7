package engine

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/rma"
)

// These have bytes on their way into a buffer just when its owner wants it back.

const landingSize = 1 << 16

func ones() []byte { return bytes.Repeat([]byte{1}, landingSize) }

// holdUpRead waits for a direct read by the second side, and makes it late and beyond recall.
func (d *duo) holdUpRead(t *testing.T) *simRead {
	for range 1000 {
		for _, c := range d.lossy.hosts[1].conns {
			if len(c.reads) > 0 && c.reads[0].onTheWire != nil {
				c.reads[0].at, c.reads[0].stubborn = d.lossy.now+10*time.Millisecond, true
				return c.reads[0]
			}
		}
		d.step(20 * time.Microsecond)
	}
	require.FailNow(t, "nothing was read directly")
	return nil
}

func (d *duo) register(t *testing.T, buf []byte) *Region {
	region, err := d.ends[1].Register(buf, rma.RemoteRead|rma.RemoteWrite)
	require.NoError(t, err)
	return region
}

func (d *duo) post(write bool, region *Region, buf []byte) Request {
	return d.peers[0].postTransfer(write, region.Key(), []rma.Segment{{Offset: 0, Buf: buf}})
}

func (d *duo) earnLease(t *testing.T, write bool, region *Region) {
	require.NoError(t, d.await(t, d.post(write, region, make([]byte, landingSize)).op))
	d.pass(10 * time.Millisecond)
	target := d.lossy.hosts[1].conns[0]
	require.NotEmpty(t, map[bool]map[uint64][]byte{false: target.exposed, true: target.writable}[write])
}

func TestACancelledWriteNeverLandsAfterALaterAccess(t *testing.T) {
	for name, later := range map[string]struct{ write, leased bool }{
		"write": {true, false}, "leased write": {true, true}, "read": {false, false}, "leased read": {false, true},
	} {
		d, memory := connectedDuo(t, true), make([]byte, landingSize)
		first, second := d.register(t, memory), d.register(t, memory)
		if later.leased {
			d.earnLease(t, later.write, second)
		}
		write := d.post(true, first, ones())
		late := d.holdUpRead(t)
		write.Cancel()

		buf := bytes.Repeat([]byte{2}, landingSize)
		require.NoError(t, d.await(t, d.post(later.write, second, buf).op))
		d.pass(20 * time.Millisecond)
		assert.Nil(t, late.onTheWire, "%s: the late bytes should have landed", name)
		assert.True(t, bytes.Equal(buf, memory), name)
	}
}

func TestAWriteLeaseEndsAtOnceWithItsPath(t *testing.T) {
	d := connectedDuo(t, true)
	d.earnLease(t, true, d.register(t, ones()))
	conn := d.lossy.hosts[1].conns[0]
	require.NotEmpty(t, conn.writable)
	sinkOf(d.peers[1].paths.Primary).Down(errors.New("reset"))
	assert.Empty(t, conn.writable)
}

func TestARegionClosesOnlyOnceAWriteHasLanded(t *testing.T) {
	d := connectedDuo(t, true)
	region := d.register(t, make([]byte, landingSize))
	d.post(true, region, ones())
	late := d.holdUpRead(t)
	require.NoError(t, d.await(t, region.startClose()))
	assert.Nil(t, late.onTheWire)
}

func TestARegionClosesWithoutAWriterThatHasStalled(t *testing.T) {
	d := connectedDuo(t, false)
	memory := make([]byte, landingSize)
	region := d.register(t, memory)
	write := d.post(true, region, ones())
	for !region.region.InUse() {
		d.step(20 * time.Microsecond)
	}
	require.False(t, region.startClose().pending)
	assert.ErrorIs(t, d.await(t, write.op), errs.ErrAccess)
	assert.NotContains(t, memory, byte(1))
}

func TestACancelledWaitReturnsOnlyOnceAReadHasLanded(t *testing.T) {
	d := connectedDuo(t, true)
	e := d.ends[1]
	d.peers[0].PostSend(0, 0, ones())
	receive := e.PostRecv(Selector{}, make([]byte, landingSize))
	late := d.holdUpRead(t)

	// With no background goroutine, the waiter must never sleep, and its looks at the clock move it on.
	e.spin.now, e.loop.Clock = time.Hour, func() time.Duration {
		d.lossy.now += 20 * time.Microsecond
		return d.lossy.now
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, _ = receive.Wait(ended) // cancelling may lose
	assert.Nil(t, late.onTheWire)
}

func TestCancellingRecallsAReadThatHasStalled(t *testing.T) {
	d := connectedDuo(t, true)
	d.lossy.wires[0].perByte = time.Microsecond
	d.peers[0].PostSend(0, 0, ones())
	receive := d.ends[1].PostRecv(Selector{}, make([]byte, landingSize))
	for d.ends[1].bulk.Copies == 0 {
		d.step(20 * time.Microsecond)
	}
	receive.Cancel()
	d.step(0)
	assert.False(t, receive.pending())
}

func TestACancelledSendTakesBackWhatItLent(t *testing.T) {
	d := newDuo(t, 1, true)
	d.lossy.lends = true
	for _, e := range d.ends {
		e.host.Ports[1].Traits = e.host.Ports[1].Driver.Traits()
	}
	buf, got := ones(), make([]byte, landingSize)
	send := d.peers[0].PostSend(0, 0, buf)
	d.ends[1].PostRecv(Selector{}, got)
	for !slices.ContainsFunc(d.lossy.hosts[0].conns, (*simConn).hasLoan) {
		require.True(t, send.pending())
		d.step(20 * time.Microsecond)
	}
	send.Cancel()
	for i := range buf {
		buf[i] = 2
	}
	d.pass(10 * time.Millisecond)
	assert.True(t, slices.Contains(got, 1), "what was on its way should have landed")
	assert.False(t, slices.Contains(got, 2))
}

func TestAPayloadBehindAHeaderIsReadDirectly(t *testing.T) {
	d := connectedDuo(t, true)
	header, payload := make([]byte, 24), make([]byte, landingSize)
	d.peers[0].PostSendv(Foreground, 0, 0, 0, [][]byte{ones()[:24], ones()})
	receive := d.ends[1].PostRecvv(Foreground, Selector{}, [][]byte{header, payload})
	assert.Len(t, d.holdUpRead(t).onTheWire, landingSize)
	require.NoError(t, d.await(t, receive.op))
	assert.Equal(t, ones()[:24], header)
	assert.Equal(t, ones(), payload)
}

func TestANoticeTakesNoRoundTripAfterItsBytes(t *testing.T) {
	d := connectedDuo(t, false)
	memory := make([]byte, landingSize)
	batch := rma.Batch{Write: true, Key: d.register(t, memory).Key(), Notifies: true}
	d.peers[0].PostTransfer(Foreground, batch, []rma.Segment{{Buf: ones()}})
	notice := d.ends[1].PostRecv(Selector{}, nil)
	for !bytes.Equal(memory, ones()) {
		require.True(t, notice.pending())
		d.step(time.Microsecond)
	}
	assert.False(t, notice.pending())
}
