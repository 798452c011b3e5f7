package verbstest

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/rdma"
)

// A device is an adapter as one program has opened it.
type device struct {
	*Adapter
	eventFD int
	events  []rdma.Event
	queues  []*queue
}

func (a *Adapter) open() (rdma.Device, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	defer a.locked()()
	d := &device{Adapter: a, eventFD: fd}
	a.devices = append(a.devices, d)
	return d, nil
}

func (d *device) Close() error {
	defer d.locked()()
	d.devices = slices.DeleteFunc(d.devices, func(other *device) bool { return other == d })
	return unix.Close(d.eventFD)
}

func (d *device) Limits() rdma.Limits {
	return rdma.Limits{Ports: 1, ReadsIssued: 16, ReadsServed: 16, Vendor: d.fabric.options.Vendor}
}

func (d *device) Port(int) (rdma.Port, error) {
	return rdma.Port{State: rdma.PortActive, MTU: rdma.MTU4096, MaxMessage: 1 << 30, LID: d.lid}, nil
}

func (d *device) GIDs() ([]rdma.GID, error) {
	return []rdma.GID{{Value: [16]byte{0xfe, 0x80, 14: byte(d.lid >> 8), byte(d.lid)}, Port: 1}}, nil
}

func (*device) EFA() (rdma.EFA, error) { return rdma.EFA{}, errors.ErrUnsupported }

func (d *device) PartitionKey(_, index int) (uint16, bool) {
	defer d.locked()()
	return d.partition(uint16(index)), index < len(d.partitions)
}

func (a *Adapter) partition(index uint16) uint16 {
	if int(index) >= len(a.partitions) {
		return 0
	}
	return a.partitions[index]
}

func (d *device) TrafficClass(int) uint8 {
	defer d.locked()()
	return d.class
}

func (d *device) EventFD() int { return d.eventFD }

func (d *device) raise(event rdma.Event) {
	d.events = append(d.events, event)
	_, _ = unix.Write(d.eventFD, []byte{1, 7: 0}) // its count cannot overflow
}

func (d *device) NextEvent() (event rdma.Event, err error) {
	defer d.locked()()
	if len(d.events) == 0 {
		_, _ = unix.Read(d.eventFD, make([]byte, 8)) // it may be unreadable already
		return event, unix.EAGAIN
	}
	event, d.events = d.events[0], d.events[1:]
	return event, nil
}

// A handle is a LID.
type handle uint16

func (*device) NewHandle(route rdma.Route) (rdma.Handle, error) { return handle(route.LID), nil }

func (h handle) Ref() uint64 { return uint64(h) }
func (handle) Close() error  { return nil }

type region struct {
	adapter *Adapter
	buf     []byte
	key     uint32
	access  rdma.Access
}

func (d *device) Register(buf []byte, access rdma.Access) (rdma.Region, error) {
	if d.fabric.options.RegistrationCost {
		cost := 16*time.Microsecond + time.Duration(len(buf))*6/100
		for start := time.Now(); time.Since(start) < cost; {
			continue
		}
	}
	defer d.locked()()
	d.serial++
	r := &region{d.Adapter, buf, d.serial, access}
	d.regions[r.key], d.count.Access = r, access
	d.count.Registrations++
	d.count.BytesRegistered += len(buf)
	return r, nil
}

func (r *region) Addr() uint64      { return uint64(r.key) << 40 }
func (r *region) LocalKey() uint32  { return r.key }
func (r *region) RemoteKey() uint32 { return r.key }

func (r *region) Close() error {
	defer r.adapter.locked()()
	if r.adapter.regions[r.key] == nil {
		r.adapter.fabric.t.Error("verbstest: a region was deregistered twice")
	}
	delete(r.adapter.regions, r.key)
	return nil
}

func (a *Adapter) locate(key uint32, addr uint64, length uint32, access rdma.Access) ([]byte, bool) {
	r := a.regions[key]
	if length == 0 || r == nil || r.access&access != access || addr < r.Addr() || addr-r.Addr()+uint64(length) > uint64(len(r.buf)) {
		return nil, length == 0
	}
	return r.buf[addr-r.Addr():][:length], true
}

// local is the memory of a program's own work.
func (a *Adapter) local(w rdma.Work, access rdma.Access) []byte {
	buf, ok := a.locate(w.LocalKey, w.Addr, w.Len, access)
	if !ok {
		a.fabric.t.Errorf("verbstest: %+v uses memory that is not registered for it", w)
	}
	return buf
}
