package efa

import (
	"errors"
	"net/netip"

	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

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
	info.Rate, info.Counters = common.Rate(a.name, onlyPort), common.Counters(a.name, onlyPort)
	info.RDMARead, info.RDMAWrite, info.LimitsRetries = a.Has(rdma.CanRead), a.Has(rdma.CanWrite), a.Has(rdma.CanLimitRetries)
	queue, err := a.hw.NewQueue(common.PollBatch, 0) // only trying tells whether it has a channel
	if err == nil {
		info.CompletionEvents = queue.FD() >= 0
		err = queue.Close()
	}
	return errors.Join(err, a.hw.Close())
}
