package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestAccessesNeedNothingOfTheTargetsProgram(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		// With one processor, the engine has to take it from the computation.
		user, owner := connected(t, host, host.With("GOMAXPROCS=1"))
		accessAll.Run(user, offerRegion.Run(owner, lab.None{}))

		region := offerRegion.Run(owner, lab.None{})
		computing := spin.Start(owner, lab.None{})
		computing.AwaitStep()
		region.Sizes = []int{8, 64*kib + 1}
		accessAll.Run(user, region)
		computing.Cancel()
		computing.Wait()
		closeAll(t, user, owner)
	})
}

func TestALeasedReadSucceedsWhileTheTargetIsStopped(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		user, owner := connected(t, host, host)
		region := offerRegion.Run(owner, lab.None{})
		requireDirectCopies(t, user, region)
		readAll.Run(user, region)
		converse(user, owner) // by its end the lease has come
		owner.Stop()
		readAll.Run(user, region)
		owner.Resume()
		closeAll(t, user, owner)
	}, shm)
}

func TestKillingTheTargetEndsItsAccesses(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		user, owner := connected(t, host, host)
		region := offerRegion.Run(owner, lab.None{})
		var calls []*lab.Call[lab.None]
		for _, right := range []fabric.Access{fabric.RemoteRead, fabric.RemoteWrite, fabric.RemoteAtomic} {
			call := accessForever.Start(user, endlessAccess{region, right})
			call.AwaitStep()
			calls = append(calls, call)
		}
		newDice(t).dawdle(10 * time.Millisecond)
		owner.Kill()
		for _, call := range calls {
			require.ErrorIs(t, call.Err(), fabric.ErrPeerLost)
		}
		assert.ErrorIs(t, readAll.Start(user, region).Err(), fabric.ErrPeerLost)
	})
}

// An offered region has a counter, then a part to read, then a part to write.
const (
	partSize = 2 * mib
	readPart = 8
	ownPart  = readPart + partSize
)

// A remoteRegion is how one process tells another of its region.
type remoteRegion struct {
	Token   string
	Key     []byte
	Sizes   []int // of the accesses to make
	PID     int
	Address uintptr
}

func (region remoteRegion) open(r *lab.Rank) (peer *fabric.Peer, key fabric.Key, err error) {
	err = key.UnmarshalBinary(region.Key)
	return r.Peer(region.Token), key, err
}

func seededBytes(seed byte, size int) []byte {
	buf := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(buf) // it never fails
	return buf
}

func readAndCompare(ctx context.Context, peer *fabric.Peer, key fabric.Key, offset int64, want []byte) error {
	got := make([]byte, len(want))
	if err := peer.Read(ctx, key, offset, got); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("the %d bytes at %d are wrong", len(want), offset)
	}
	return nil
}

var offerRegion = lab.NewRole("offer a region", func(_ context.Context, r *lab.Rank, _ lab.None) (remoteRegion, error) {
	memory := make([]byte, ownPart+partSize)
	copy(memory[readPart:], seededBytes(0, partSize))
	region, err := r.Endpoint().Register(memory, fabric.RemoteRead|fabric.RemoteWrite|fabric.RemoteAtomic)
	if err != nil {
		return remoteRegion{}, err
	}
	key, err := region.Key().MarshalBinary()
	return remoteRegion{r.Endpoint().Addr().Token(), key, mixed.Sizes, os.Getpid(), uintptr(unsafe.Pointer(&memory[0]))}, err
})

var spin = lab.NewTask("spin", func(ctx context.Context, r *lab.Rank, _ lab.None) error {
	for r.Step(); ctx.Err() == nil; {
		seededBytes(0, kib)
	}
	return nil
})

func requireDirectCopies(t *testing.T, reader *lab.Process, region remoteRegion) {
	t.Helper()
	if !canReadDirectly.Run(reader, region) {
		skipOutsideCI(t, "this kernel forbids direct copies between the two")
	}
}

var canReadDirectly = lab.NewRole("can read directly", func(_ context.Context, _ *lab.Rank, region remoteRegion) (bool, error) {
	_, err := unix.ProcessVMReadv(region.PID, []unix.Iovec{{Base: new(byte), Len: 1}}, []unix.RemoteIovec{{Base: region.Address, Len: 1}}, 0)
	return err == nil, nil
})

var readAll = lab.NewTask("read all", func(ctx context.Context, r *lab.Rank, region remoteRegion) error {
	peer, key, err := region.open(r)
	want := seededBytes(0, partSize)
	for i := 0; i < len(region.Sizes) && err == nil; i++ {
		if size := region.Sizes[i]; size > 0 { // an empty read always asks the target
			err = readAndCompare(ctx, peer, key, int64(readPart+i), want[i:][:size])
		}
	}
	return err
})

var accessAll = lab.NewTask("access all", func(ctx context.Context, r *lab.Rank, region remoteRegion) error {
	peer, key, err := region.open(r)
	if err != nil {
		return err
	}
	for i, size := range region.Sizes {
		data := seededBytes(byte(i+1), size)
		old, err := peer.FetchAdd(ctx, key, 0, 1)
		if err == nil && old != uint64(i) {
			err = fmt.Errorf("the counter is %d after %d additions", old, i)
		}
		if err := errors.Join(err,
			readAndCompare(ctx, peer, key, readPart, seededBytes(0, size)),
			peer.Write(ctx, key, ownPart, data),
			readAndCompare(ctx, peer, key, ownPart, data),
		); err != nil {
			return err
		}
	}
	return nil
})

type endlessAccess struct {
	Region remoteRegion
	Kind   fabric.Access
}

var accessForever = lab.NewTask("access forever", func(ctx context.Context, r *lab.Rank, in endlessAccess) error {
	peer, key, err := in.Region.open(r)
	data := seededBytes(0, partSize)
	for n := 0; err == nil; n++ {
		if n == 2 {
			r.Step()
		}
		switch in.Kind {
		case fabric.RemoteRead:
			err = readAndCompare(ctx, peer, key, readPart, data)
		case fabric.RemoteWrite:
			err = peer.Write(ctx, key, ownPart, data)
		case fabric.RemoteAtomic:
			_, err = peer.FetchAdd(ctx, key, 0, 1)
		}
	}
	return err
})
