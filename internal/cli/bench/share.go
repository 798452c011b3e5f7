package bench

import "github.com/weft-fabric/weft/fabric"

// A Path is one of the peer's paths, at the end of a test.
type Path struct {
	Provider     string           `json:"provider"`
	Device       string           `json:"device"`
	RemoteDevice string           `json:"remote_device"`
	State        fabric.PathState `json:"state"`
	Share        float64          `json:"share"` // of the bytes that went either way during the test, from 0 to 1
	Failovers    int              `json:"failovers"`
	Sealed       bool             `json:"sealed"`
}

// shares compares two answers of [fabric.Peer.Paths], which may differ in order.
func shares(before, after []fabric.PathInfo) []Path {
	type route struct{ provider, device, remoteDevice string }
	earlier := map[route]uint64{}
	for _, p := range before {
		earlier[route{p.Provider, p.Device, p.RemoteDevice}] = p.BytesSent + p.BytesReceived
	}
	paths := make([]Path, len(after))
	var total float64
	for i, p := range after {
		moved := float64(p.BytesSent + p.BytesReceived - earlier[route{p.Provider, p.Device, p.RemoteDevice}])
		paths[i] = Path{p.Provider, p.Device, p.RemoteDevice, p.State, moved, p.Failovers, p.Sealed}
		total += moved
	}
	for i := range paths {
		paths[i].Share /= max(total, 1)
	}
	return paths
}
