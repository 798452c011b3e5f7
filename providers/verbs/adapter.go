package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/cm"
	"github.com/weft-fabric/weft/internal/rdma/common"
	"github.com/weft-fabric/weft/internal/sys/topology"
)

// maxGIDIndex is the highest that an address handle can name.
const maxGIDIndex = 255

// An adapter is a device as it was found.
type adapter struct {
	name  string
	hw    rdma.Device // nil if it could not be opened, or once a port has taken it
	err   error       // why it is unusable
	ports []portState
}

// A portState is one physical port at one moment.
type portState struct {
	rdma.Port
	device       string
	number       int
	far          bool
	gids         []gidEntry
	partition    partition
	trafficClass uint8
	netdev       string // the port's own interface; a GID may belong to a VLAN above it
}

type gidEntry struct {
	rdma.GID
	netdev  string
	subnet  netip.Prefix // for RoCE
	foreign bool         // it belongs to another network namespace
}

// A system is where devices come from.
type system interface {
	Names() ([]string, error)
	Open(name string) (rdma.Device, error)
	OpenManager() (*cm.Manager, error)
}

type thisHost struct{}

func (thisHost) Open(name string) (rdma.Device, error) { return rdma.Open(name) }
func (thisHost) OpenManager() (*cm.Manager, error)     { return cm.Open() }

// Names lists every device but EFA's, in order. It looks in sysfs, so that a machine without RDMA
// never loads the library.
func (thisHost) Names() ([]string, error) {
	if _, err := os.Stat(rdma.ClassDir()); err != nil {
		return nil, fmt.Errorf("the kernel has no RDMA support (%s is missing): if this machine has an adapter, load its driver and ib_uverbs", rdma.ClassDir())
	}
	names := rdma.Names()
	if len(names) == 0 {
		return nil, errors.New("there is no RDMA device: load the adapter's driver, and check that `rdma link` lists it")
	}
	names = slices.DeleteFunc(names, common.IsEFA)
	if len(names) == 0 {
		return nil, errors.New("every RDMA device here is an EFA device, which the efa provider drives")
	}
	return names, nil
}

func (p Provider) openAdapters() ([]*adapter, error) {
	names, err := p.system.Names()
	if err != nil {
		return nil, err
	}
	var adapters []*adapter
	for _, name := range names {
		a := &adapter{name: name}
		a.hw, a.err = p.system.Open(name)
		if a.err == nil {
			a.err = checkTransport(a.hw.Limits().Transport)
		}
		if a.err == nil {
			a.ports, a.err = p.readPorts(name, a.hw)
		}
		adapters = append(adapters, a)
	}
	return adapters, nil
}

func closeAdapters(adapters []*adapter) {
	for _, a := range adapters {
		if a.hw != nil {
			_ = a.hw.Close() // nothing was made from it
		}
	}
}

func checkTransport(transport rdma.Transport) error {
	switch transport {
	case rdma.InfiniBand:
		return nil
	case rdma.IWARP:
		return errors.New("it speaks iWARP, which connects only through rdma_cm: switch the adapter to RoCE, or use tcp")
	}
	return errors.New("it has no reliable queue pairs, as with usNIC: use tcp")
}

func (p Provider) readPorts(device string, hw rdma.Device) ([]portState, error) {
	gids, err := hw.GIDs()
	if err != nil {
		return nil, err
	}
	ports := make([]portState, hw.Limits().Ports)
	for i := range ports {
		s := &ports[i]
		*s = portState{device: device, number: i + 1, far: topology.FarRDMADevice(device), netdev: netdevOf(device, i+1)}
		s.Port, err = hw.Port(s.number)
		if err != nil {
			return nil, err
		}
		s.partition, s.trafficClass = p.choosePartition(hw, *s), valueOr(p.TrafficClass, hw.TrafficClass(s.number))
		for _, gid := range gids {
			if int(gid.Port) == s.number && gid.Index <= maxGIDIndex {
				s.gids = append(s.gids, resolveGID(gid))
			}
		}
	}
	return ports, nil
}

// resolveGID finds the interface and subnet that a RoCE GID stands for. A device that containers
// share lists all of their GIDs, each with an interface's index that means something else here.
func resolveGID(gid rdma.GID) gidEntry {
	entry := gidEntry{GID: gid}
	if gid.Type == rdma.GIDInfiniBand {
		return entry
	}
	ip := entry.ip()
	entry.subnet, entry.foreign = netip.PrefixFrom(ip, ip.BitLen()), true
	netdev, err := net.InterfaceByIndex(int(gid.Interface))
	if err != nil {
		return entry
	}
	entry.foreign = gid.Value != defaultGID(netdev.HardwareAddr)
	addrs, _ := netdev.Addrs() // it has none if it has just gone
	for _, addr := range addrs {
		if subnet, err := netip.ParsePrefix(addr.String()); err == nil && subnet.Addr() == ip {
			entry.subnet, entry.foreign = subnet, false
		}
	}
	if !entry.foreign {
		entry.netdev = netdev.Name
	}
	return entry
}

// defaultGID is the one that the kernel gives an interface even if it has no address.
func defaultGID(mac net.HardwareAddr) [16]byte {
	if len(mac) != 6 {
		return [16]byte{}
	}
	return [16]byte{0xfe, 0x80, 8: mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]}
}

func (g gidEntry) ip() netip.Addr { return netip.AddrFrom16(g.Value).Unmap() }

// netdevOf works for IPoIB and for ports that are down, where no GID names one.
func netdevOf(device string, port int) string {
	netdevs, _ := os.ReadDir(filepath.Join(rdma.ClassDir(), device, "device/net")) // a software device has none
	for _, netdev := range netdevs {
		if common.Attribute(device, "device/net", netdev.Name(), "dev_port") == strconv.Itoa(port-1) {
			return netdev.Name()
		}
	}
	return common.Attribute(device, "parent")
}

func (s portState) name() string { return s.device + ":" + strconv.Itoa(s.number) }

// source returns the GID to send from, or why the port cannot carry traffic.
func (s portState) source(index *int) (gidEntry, error) {
	switch {
	case s.State == rdma.PortInitializing || s.State == rdma.PortArmed:
		return gidEntry{}, fmt.Errorf("%s is %v: check that a subnet manager such as opensm is running", s.name(), s.State)
	case s.State != rdma.PortActive:
		return gidEntry{}, fmt.Errorf("%s is %v: check its cable and switch port, and that its interface is up", s.name(), s.State)
	case len(s.gids) == 0:
		return gidEntry{}, fmt.Errorf("%s has no GID: give its interface an IP address", s.name())
	case s.partition.key == 0:
		return gidEntry{}, fmt.Errorf("%s is not in the partition: unset WEFT_VERBS_PKEY, or have the subnet manager add the port", s.name())
	}
	gid := slices.MinFunc(s.gids, func(a, b gidEntry) int { return cmp.Compare(a.rank(), b.rank()) })
	if index != nil {
		i := slices.IndexFunc(s.gids, func(g gidEntry) bool { return int(g.Index) == *index })
		if i < 0 || s.gids[i].foreign {
			return gidEntry{}, fmt.Errorf("%s has no GID at index %d in this network namespace: unset FI_VERBS_GID_IDX, or pick one that `weft info` lists", s.name(), *index)
		}
		gid = s.gids[i]
	}
	if gid.foreign {
		return gidEntry{}, fmt.Errorf("%s has no GID in this network namespace: give the container an interface on it, such as a macvlan, or the host's network", s.name())
	}
	return gid, nil
}

// rank is lower for a GID that reaches further.
func (g gidEntry) rank() int {
	switch ip := g.ip(); {
	case g.foreign:
		return 4
	case g.Type != rdma.GIDRoCEv2:
		return 3
	case ip.IsLinkLocalUnicast():
		return 2
	case ip.Is6():
		return 1
	}
	return 0
}
