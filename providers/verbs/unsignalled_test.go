package verbs

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
	"github.com/weft-fabric/weft/internal/testutil/rdmatest"
)

type fakeDevice struct{ rdma.Device }

func (fakeDevice) Register([]byte, rdma.Access) (rdma.Region, error) { return fakeRegion{}, nil }

type fakeRegion struct{ rdma.Region }

func (fakeRegion) Addr() uint64     { return 0 }
func (fakeRegion) LocalKey() uint32 { return 0 }
func (fakeRegion) Close() error     { return nil }

// A strictQP frees a slot only when a later completion is polled, as mlx5 does and
// Soft-RoCE does not.
type strictQP struct {
	rdma.QP
	slots []rdma.Op
}

func (q *strictQP) Post(work []rdma.Work) error {
	for _, w := range work {
		q.slots = append(q.slots, w.Op)
	}
	return nil
}

func newFakeDevice(t *testing.T, buffers int) *device {
	pool, err := common.NewPool(&common.Registrar{Device: fakeDevice{}}, &common.CallQueue{Wake: func() {}}, 0, buffers, bufferSize)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	return &device{pool: pool, maxWork: completions}
}

func newStrictConn(d *device) *conn {
	c := newConn(&session{device: d, qp: new(strictQP)}, new(rdmatest.End))
	c.inline, c.greeted, c.credit = wantInline, true, 1<<20
	return c
}

// complete is a poll that finds the conn's next completion, if it is to have one.
func complete(c *conn) bool {
	q := c.session.qp.(*strictQP)
	for i, op := range q.slots {
		if op != rdma.SendUnsignalled {
			q.slots = q.slots[i+1:]
			c.completed(nil)
			c.device.waiters.Resume()
			return true
		}
	}
	return false
}

// With few buffers, as when stopped peers hold the rest, an unsignalled send may free the one
// that somebody waits for.
func TestUnsignalledSendsOverrunNoQueueAndLeaveNobodyWaiting(t *testing.T) {
	head, body := new(provider.Head), make([]byte, maxBody)
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		d := newFakeDevice(t, []int{1, 3, sendBuffers}[seed%3])
		conns := []*conn{newStrictConn(d), newStrictConn(d)}
		for range random.IntN(300) {
			switch c, step := conns[random.IntN(2)], random.IntN(20); {
			case step == 0:
				complete(c)
			case step == 1:
				c.Send(head, body)
			case step < 11:
				c.Send(head, nil)
			default:
				c.Flush()
			}
			for _, c := range conns {
				require.LessOrEqual(t, len(c.session.qp.(*strictQP).slots), sendDepth, "seed %d", seed)
			}
		}
		for _, c := range conns {
			c.Flush()
		}
		for busy := true; busy; {
			busy = complete(conns[0]) || complete(conns[1])
		}
		for _, c := range conns {
			require.False(t, c.refused, "seed %d: Writable never came", seed)
			assert.Zero(t, c.unsent.Len(), "seed %d", seed)
		}
	}
}
