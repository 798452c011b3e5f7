package efa

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

// An EFA device has one port, with one GID. The port always claims to be active.
const onlyPort = 1

// RDMA reads do not work between the first generation of the device and later ones.
const (
	firstPart                      = 0xefa0
	firstGeneration rdma.Abilities = 0x80
)

// An adapter is an open device, and what it offers.
type adapter struct {
	rdma.EFA
	name       string
	hw         rdma.Device
	gid        gid
	maxMessage int
	part       uint32
}

func openAdapter(name string) (a adapter, err error) {
	a.name = name
	a.hw, err = rdma.Open(name)
	if err != nil {
		return a, err
	}
	if err := a.query(); err != nil {
		return a, errors.Join(err, a.hw.Close())
	}
	return a, nil
}

func (a *adapter) query() (err error) {
	a.EFA, err = a.hw.EFA()
	if err != nil {
		return err
	}
	a.part = a.hw.Limits().Part
	port, err := a.hw.Port(onlyPort)
	if err != nil {
		return err
	}
	// The limit is the longest message, which is more than the port's MTU.
	a.maxMessage = int(port.MaxMessage)
	if a.maxBody() < provider.MinBody {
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
func (a *adapter) maxBody() int   { return min(a.maxPacket()-headerSize-common.FrameHeader, maxBody) }

// direct is what the device tells its peers about RDMA reads.
func (a *adapter) direct() rdma.Abilities {
	switch {
	case a.MaxRDMA == 0 || !a.Has(rdma.CanRead):
		return 0
	case a.part == firstPart:
		return rdma.CanRead | firstGeneration
	}
	return rdma.CanRead
}

// readsWith reports whether this device and a peer's can read each other's memory.
func (a *adapter) readsWith(theirs rdma.Abilities) bool {
	return a.direct() != 0 && a.direct() == theirs&(rdma.CanRead|firstGeneration)
}
