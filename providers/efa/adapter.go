package efa

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/kit"
)

// An EFA device has one port, with one GID. The port always claims to be active.
const onlyPort = 1

// An adapter is an open device, and what it offers.
type adapter struct {
	rdma.EFA
	name       string
	hw         rdma.Device
	gid        gid
	maxMessage int
}

func openAdapter(name string) (a adapter, err error) {
	a.name = name
	if a.hw, err = rdma.Open(name); err != nil {
		return a, err
	}
	if err := a.query(); err != nil {
		return a, errors.Join(err, a.hw.Close())
	}
	return a, nil
}

func (a *adapter) query() (err error) {
	if a.EFA, err = a.hw.EFA(); err != nil {
		return err
	}
	port, err := a.hw.Port(onlyPort)
	if err != nil {
		return err
	}
	// The limit is the longest message, which is more than the port's MTU.
	if a.maxMessage = int(port.MaxMessage); a.maxBody() < provider.MinBody {
		return fmt.Errorf("its messages hold only %d bytes: use tcp", a.maxMessage)
	}
	gids, err := a.hw.GIDs()
	if err != nil {
		return err
	}
	if len(gids) == 0 {
		return errors.New("it has no GID: reload the efa driver")
	}
	a.gid = gids[0].Value
	return nil
}

func (a *adapter) maxPacket() int { return min(a.maxMessage, bufferSize) }
func (a *adapter) maxBody() int   { return min(a.maxPacket()-headerSize-kit.FrameHeader, maxBody) }

// direct is which of reading and writing memory the device offers, from either side.
func (a *adapter) direct() rdma.Abilities {
	if a.MaxRDMA == 0 {
		return 0
	}
	return a.Abilities & (rdma.CanRead | rdma.CanWrite)
}

// DeviceInfo describes an EFA device.
type DeviceInfo struct {
	Name       string     `json:"name"`
	Problem    string     `json:"problem,omitempty"` // why it is unusable, and the mend
	GID        netip.Addr `json:"gid,omitzero"`
	Rate       string     `json:"rate,omitempty"` // as the kernel words it
	MaxMessage int        `json:"max_message,omitempty"`

	RDMARead  bool `json:"rdma_read"`
	RDMAWrite bool `json:"rdma_write"`

	// LimitsRetries says that a send to a peer with no room comes back, to be tried
	// later, rather than keeping its buffer until there is room.
	LimitsRetries bool `json:"limits_retries"`

	// CompletionEvents says that an idle endpoint sleeps without polling on a timer.
	CompletionEvents bool `json:"completion_events"`

	Counters map[string]uint64 `json:"counters,omitempty"`
}

// Describe lists every EFA device.
func Describe() []DeviceInfo {
	var devices []DeviceInfo
	for _, name := range Devices() {
		info := DeviceInfo{Name: name}
		if err := info.fill(); err != nil {
			info.Problem = err.Error()
		}
		devices = append(devices, info)
	}
	return devices
}

func (info *DeviceInfo) fill() error {
	a, err := openAdapter(info.Name)
	if err != nil {
		return err
	}
	info.GID, info.MaxMessage = netip.AddrFrom16(a.gid), a.maxMessage
	info.Rate, info.Counters = kit.Rate(a.name, onlyPort), kit.Counters(a.name, onlyPort)
	info.RDMARead, info.RDMAWrite, info.LimitsRetries = a.Has(rdma.CanRead), a.Has(rdma.CanWrite), a.Has(rdma.CanLimitRetries)
	queue, err := a.hw.NewQueue(kit.PollBatch, 0) // only trying tells whether it has a channel
	if err == nil {
		info.CompletionEvents = queue.FD() >= 0
		err = queue.Close()
	}
	return errors.Join(err, a.hw.Close())
}
