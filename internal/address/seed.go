package address

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A seedForm says how a Short writes its RDMA rails, which are all of one form: each is the end
// of a GID, a queue pair's number, and on InfiniBand a LID.
//
// It relies on the providers' layout of an Addr: a version, the first 8 bytes of the endpoint's id,
// the GID, the queue pair (4 bytes) and, for verbs, the LID (2 bytes). Their tests hold them to it.
type seedForm struct{ medium, gid uint8 }

const (
	mediumShift, gidShift, formMask, seedCountMask = 5, 3, 3, 7

	nonceSize, gidSize = 8, 16
)

type seedMedium struct {
	provider        string
	version         byte
	qpSize, lidSize int
	hasIP           bool
	addrSize        int
}

var (
	seedMedia = [...]seedMedium{
		{provider: "efa", version: 1, qpSize: 2, addrSize: 29},
		{provider: "verbs", version: 2, qpSize: 3, lidSize: 2, addrSize: 31},  // InfiniBand
		{provider: "verbs", version: 2, qpSize: 3, hasIP: true, addrSize: 31}, // RoCE
	}

	// gidPrefixes need not be written: those of an IPv4 address, and of a link-local one.
	gidPrefixes = [...][]byte{{10: 0xff, 11: 0xff}, {0: 0xfe, 1: 0x80, 7: 0}, nil}
)

func (f seedForm) size() int {
	m := seedMedia[f.medium]
	return gidSize - len(gidPrefixes[f.gid]) + m.qpSize + m.lidSize
}

// pack returns nil if the form cannot hold the rail.
func (f seedForm) pack(rail Rail, id provider.ID) []byte {
	m := seedMedia[f.medium]
	if rail.Provider != m.provider || len(rail.Addr) != m.addrSize || rail.Subnet.IsValid() != m.hasIP {
		return nil
	}
	addr := []byte(rail.Addr)[1+nonceSize:]
	seed := slices.Concat(addr[len(gidPrefixes[f.gid]):gidSize+m.qpSize], addr[gidSize+4:][:m.lidSize])
	if f.unpack(seed, id).Addr != rail.Addr {
		return nil
	}
	return seed
}

func (f seedForm) unpack(seed []byte, id provider.ID) Rail {
	m, prefix := seedMedia[f.medium], gidPrefixes[f.gid]
	var gid [gidSize]byte
	var qp [4]byte
	var lid [2]byte
	r := bytes.NewBuffer(seed)
	copy(gid[copy(gid[:], prefix):], r.Next(gidSize-len(prefix)))
	copy(qp[:], r.Next(m.qpSize))
	copy(lid[:], r.Next(m.lidSize))
	rail := Rail{Provider: m.provider}
	rail.Addr = string(slices.Concat([]byte{m.version}, id[:nonceSize], gid[:], qp[:], lid[:])[:m.addrSize])
	if ip := netip.AddrFrom16(gid).Unmap(); m.hasIP {
		rail.Subnet = netip.PrefixFrom(ip, ip.BitLen())
	}
	return rail
}

// formOf gives the shortest form that holds the rail.
func formOf(rail Rail, id provider.ID) (seedForm, bool) {
	for gid := range gidPrefixes {
		for medium := range seedMedia {
			if f := (seedForm{uint8(medium), uint8(gid)}); f.pack(rail, id) != nil {
				return f, true
			}
		}
	}
	return seedForm{}, false
}

// putSeeds writes the first RDMA rail, and as many others of its form as fit. It returns
// their form and count, or zero if there is none.
func (a Address) putSeeds(room []byte) (summary byte) {
	for i, first := range a.Rails {
		f, ok := formOf(first, a.ID)
		if !ok {
			continue
		}
		summary = f.medium<<mediumShift | f.gid<<gidShift
		for _, rail := range a.Rails[i:] {
			if seed := f.pack(rail, a.ID); seed != nil && len(seed) <= len(room) {
				room, summary = room[copy(room, seed):], summary+1
			}
		}
		break
	}
	return summary
}

// readSeeds reads what putSeeds wrote. The rails get their true names from the first handshake.
func readSeeds(summary byte, seeds []byte, id provider.ID) (rails []Rail, ok bool) {
	f, count := seedForm{summary >> mediumShift & formMask, summary >> gidShift & formMask}, int(summary&seedCountMask)
	if int(f.medium) >= len(seedMedia) || int(f.gid) >= len(gidPrefixes) || count*f.size() > len(seeds) {
		return nil, false
	}
	for i := range count {
		rail := f.unpack(seeds[i*f.size():], id)
		rail.Device = fmt.Sprint("port", i)
		rails = append(rails, rail)
	}
	return rails, true
}
