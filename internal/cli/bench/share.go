package bench

import (
	"net/netip"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// A Path is one of the peer's paths, at the end of a test.
type Path struct {
	Provider     string           `json:"provider"`
	Device       string           `json:"device"`
	RemoteDevice string           `json:"remote_device"`
	State        fabric.PathState `json:"state"`
	Share        float64          `json:"share"` // of the bytes that went either way during the test, from 0 to 1
	Failovers    int              `json:"failovers"`
	Sealed       bool             `json:"sealed"`

	// These are only for tcp.
	RemoteAddr  netip.AddrPort `json:"remote_address,omitzero"`
	Proxied     bool           `json:"proxied,omitempty"`
	SmoothedRTT float64        `json:"smoothed_rtt_us,omitempty"`
	Retransmits uint64         `json:"retransmits,omitempty"` // by this side, during the test
}

// shares compares two answers of [fabric.Peer.Paths], which may differ in order.
func shares(before, after []fabric.PathInfo) []Path {
	type route struct{ provider, device, remoteDevice string }
	earlier := map[route]fabric.PathInfo{}
	for _, p := range before {
		earlier[route{p.Provider, p.Device, p.RemoteDevice}] = p
	}
	paths := make([]Path, len(after))
	var total float64
	for i, p := range after {
		was := earlier[route{p.Provider, p.Device, p.RemoteDevice}]
		moved := float64(p.BytesSent + p.BytesReceived - was.BytesSent - was.BytesReceived)
		paths[i] = Path{
			Provider: p.Provider, Device: p.Device, RemoteDevice: p.RemoteDevice, State: p.State, Share: moved,
			Failovers: p.Failovers, Sealed: p.Sealed, RemoteAddr: p.RemoteAddr, Proxied: p.Proxied,
			SmoothedRTT: float64(p.SmoothedRTT) / float64(time.Microsecond), Retransmits: p.Retransmits - min(was.Retransmits, p.Retransmits),
		}
		total += moved
	}
	for i := range paths {
		paths[i].Share /= max(total, 1)
	}
	return paths
}
