package bench

import "github.com/weft-fabric/weft/fabric"

// A Path is one of the peer's paths, at the end of a test.
type Path struct {
	fabric.PathInfo
	Share float64 // of the bytes that went either way during the test, from 0 to 1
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
		paths[i] = Path{p, moved}
		total += moved
	}
	for i := range paths {
		paths[i].Share /= max(total, 1)
	}
	return paths
}
