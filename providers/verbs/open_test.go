package verbs

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

// A plainDevice answers as libibverbs does for a driver without ibv_create_srq.
type plainDevice struct{ fakeDevice }

func (plainDevice) NewQueue(int, int) (rdma.Queue, error) {
	return nil, fmt.Errorf("making a completion queue: %w", unix.EOPNOTSUPP)
}

func TestADeviceWithoutSharedReceivesSaysSo(t *testing.T) {
	d := &device{hw: plainDevice{}, port: new(port), registrar: common.Registrar{Device: plainDevice{}}}
	assert.ErrorContains(t, d.open(nil), "no shared receive queues")
	assert.NoError(t, d.owned.Close())
}
