package efatest

// A Profile is a generation of the device under a release of rdma-core.
type Profile struct {
	Name string

	// What the device can do. An old release hides Write.
	Read, Write, RNRRetry, Channels bool

	// Release is that of rdma-core: 32, 41, 44 or 65. Before 38, any queue takes a
	// completion channel, and none can be armed.
	Release int

	// MaxRDMA is the longest read or write.
	MaxRDMA int
}

// The profiles follow the order in which the driver gained each capability. Between
// them they have each one present and absent.
var (
	// Gen0 only sends, retries a receiver that is not ready for ever, and has no
	// completion channels.
	Gen0 = Profile{Name: "gen0", Release: 41}

	// Gen1 reads, a little at a time so that long reads must be split.
	Gen1 = Profile{Name: "gen1", Read: true, RNRRetry: true, Release: 65, MaxRDMA: 192 << 10}

	// Gen2 has everything.
	Gen2 = Profile{Name: "gen2", Read: true, Write: true, RNRRetry: true, Channels: true, Release: 65, MaxRDMA: 1 << 30}

	// Gen2Debian is Gen2 under Debian 12's library, which cannot write.
	Gen2Debian = Profile{Name: "gen2-debian", Read: true, Write: true, RNRRetry: true, Channels: true, Release: 44, MaxRDMA: 1 << 30}

	// Profiles lists them all.
	Profiles = []Profile{Gen0, Gen1, Gen2, Gen2Debian}
)

// capabilities gives the bits of enum capability in abi.h.
func (p Profile) capabilities() int {
	return bit(p.Read) | bit(p.RNRRetry)<<1 | bit(p.Write)<<3 | bit(p.Channels)<<16
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}
