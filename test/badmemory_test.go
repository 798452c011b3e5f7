package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A flaw is what is wrong with a mapped file.
type flaw string

const (
	sound     flaw = "sound"
	truncated flaw = "truncated"
	readOnly  flaw = "read-only"
	shrinking flaw = "shrinking" // it is truncated a moment later, and mended again and again
)

type memoryOrder struct {
	Token string
	Size  int
	Flaw  flaw
	Key   []byte
	Op    string
}

// mapFlawed maps a file of ones, and returns a function that spoils it. The mapping lasts as long as the process.
func mapFlawed(ctx context.Context, order memoryOrder) (buf []byte, spoil func() error, err error) {
	fd, err := unix.MemfdCreate("flawed", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	file := os.NewFile(uintptr(fd), "flawed")
	if _, err := file.Write(bytes.Repeat([]byte{1}, order.Size)); err != nil {
		return nil, nil, err
	}
	buf, err = unix.Mmap(fd, 0, order.Size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return buf, func() error {
		switch order.Flaw {
		case truncated:
			return file.Truncate(int64(order.Size / 2 &^ (64*kib - 1)))
		case readOnly:
			return unix.Mprotect(buf, unix.PROT_READ)
		case shrinking:
			go func() {
				for ctx.Err() == nil && errors.Join(file.Truncate(0), file.Truncate(int64(order.Size))) == nil {
					time.Sleep(300 * time.Microsecond)
				}
			}()
		}
		return nil
	}, err
}

var registerFlawed = lab.NewRole("register flawed memory", func(ctx context.Context, r *lab.Rank, order memoryOrder) ([]byte, error) {
	buf, spoil, err := mapFlawed(ctx, order)
	if err != nil {
		return nil, err
	}
	region, err := r.Endpoint().Register(buf, fabric.RemoteRead|fabric.RemoteWrite|fabric.RemoteAtomic)
	if err != nil {
		return nil, err
	}
	key, err := region.Key().MarshalBinary()
	return key, errors.Join(err, spoil())
})

var useFlawed = lab.NewTask("use flawed memory", func(ctx context.Context, r *lab.Rank, order memoryOrder) error {
	buf, spoil, err := mapFlawed(ctx, order)
	if err == nil {
		err = spoil()
	}
	var key fabric.Key
	if order.Key != nil {
		err = errors.Join(err, key.UnmarshalBinary(order.Key))
	}
	if err != nil {
		return err
	}
	switch peer := r.Peer(order.Token); order.Op {
	case "send":
		err = peer.Send(ctx, 1, buf)
	case "post":
		_, err = peer.PostSend(1, buf).Wait(ctx)
	case "receive":
		_, err = peer.Recv(ctx, 1, buf)
	case "read":
		err = peer.Read(ctx, key, 0, buf)
	case "write":
		err = peer.Write(ctx, key, 0, buf)
	case "add":
		_, err = peer.FetchAdd(ctx, key, int64(order.Size-8), 1)
	}
	if err == nil && order.Flaw == sound && order.Op == "receive" && bytes.Count(buf, []byte{1}) != len(buf) {
		return errors.New("the bytes are wrong")
	}
	return err
})

var faultSizes = []int{64, 20 * kib, 100 * kib, 8 * mib}

func TestARegionThatFaultsFailsOnlyTheAccess(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		user, owner := connected(t, host, host)
		for _, size := range faultSizes {
			for f, ops := range map[flaw][]string{truncated: {"read", "write", "add"}, readOnly: {"write", "add"}} {
				key := registerFlawed.Run(owner, memoryOrder{Size: size, Flaw: f})
				for _, op := range ops {
					if op == "add" && f == readOnly && raceFactor > 1 {
						continue // the race detector does atomics outside Go, where no fault can be caught
					}
					err := useFlawed.Start(user, memoryOrder{owner.Token, size, sound, key, op}).Err()
					require.ErrorIs(t, err, fabric.ErrFault, "%s of %d bytes, %s", op, size, f)
					assert.ErrorContains(t, err, "the peer's memory faulted")
				}
			}
		}
		assert.NotEmpty(t, owner.Logged("a region's memory faulted"))
		converse(user, owner)
		closeAll(t, user, owner)
	})
}

func TestALocalBufferThatFaultsFailsOnlyTheAccess(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		user, owner := connected(t, host, host)
		for _, size := range faultSizes {
			key := registerFlawed.Run(owner, memoryOrder{Size: size, Flaw: sound})
			for _, order := range []memoryOrder{
				{Op: "read", Flaw: truncated},
				{Op: "read", Flaw: sound},
				{Op: "read", Flaw: readOnly},
				{Op: "write", Flaw: truncated},
				{Op: "write", Flaw: readOnly},
			} {
				order.Token, order.Size, order.Key = owner.Token, size, key
				if err := useFlawed.Start(user, order).Err(); order.Flaw == truncated || order.Flaw == readOnly && order.Op == "read" {
					require.ErrorIs(t, err, fabric.ErrFault, "%+v", order)
				} else {
					require.NoError(t, err, "%+v", order)
				}
			}
		}
		converse(user, owner)
		closeAll(t, user, owner)
	})
}

func TestAMessageThatFaultsFailsOnBothSides(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		a, b := connected(t, host, host)
		start := func(p, other *lab.Process, op string, size int, f flaw) *lab.Call[lab.None] {
			return useFlawed.Start(p, memoryOrder{Token: other.Token, Size: size, Flaw: f, Op: op})
		}
		for _, size := range faultSizes {
			announced := size > 64*kib
			for _, op := range []string{"send", "post"} {
				receiving := start(b, a, "receive", size, sound)
				require.ErrorIs(t, start(a, b, op, size, truncated).Err(), fabric.ErrFault, "%d bytes", size)
				if announced {
					require.ErrorIs(t, receiving.Err(), fabric.ErrFault)
					receiving = start(b, a, "receive", size, sound)
				}
				start(a, b, op, size, readOnly).Wait()
				receiving.Wait()
			}
			for _, f := range []flaw{truncated, readOnly} {
				sending := start(a, b, "send", size, sound)
				require.ErrorIs(t, start(b, a, "receive", size, f).Err(), fabric.ErrFault, "%d bytes, %s", size, f)
				require.Equal(t, announced, errors.Is(sending.Err(), fabric.ErrFault))
			}
		}
		converse(a, b)
		closeAll(t, a, b)
	})
}

func TestAFileThatShrinksInMidTransferHarmsNothingElse(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		a, b := connected(t, host, host)
		streams, faults := startDuplex(a, b, mixed), 0
		for round := 0; round < 6 || faults == 0; round++ {
			require.Less(t, round, 200, "no fault fired")
			flaws := []flaw{"", shrinking, ""}[round%2:]
			sending := useFlawed.Start(a, memoryOrder{Token: b.Token, Size: 16 * mib, Flaw: flaws[0], Op: "send"})
			receiving := useFlawed.Start(b, memoryOrder{Token: a.Token, Size: 16 * mib, Flaw: flaws[1], Op: "receive"})
			for _, call := range []*lab.Call[lab.None]{sending, receiving} {
				if err := call.Err(); err != nil {
					require.ErrorIs(t, err, fabric.ErrFault)
					faults++
				}
				call.Cancel()
			}
		}
		streams.finish()
		closeAll(t, a, b)
	})
}

var registerReadOnly = lab.NewTask("register read-only memory", func(ctx context.Context, r *lab.Rank, rights fabric.Access) error {
	buf, spoil, err := mapFlawed(ctx, memoryOrder{Size: mib, Flaw: readOnly})
	if err == nil {
		err = spoil()
	}
	if err != nil {
		return fmt.Errorf("mapping: %w", err)
	}
	_, err = r.Endpoint().Register(buf, rights)
	return err
})

func TestRegisterRefusesRightsThatTheMemoryLacks(t *testing.T) {
	t.Parallel()
	p := shm.host(t).Start()
	registerReadOnly.Run(p, fabric.RemoteRead)
	for _, right := range []fabric.Access{fabric.RemoteWrite, fabric.RemoteAtomic} {
		err := registerReadOnly.Start(p, fabric.RemoteRead|right).Err()
		assert.ErrorIs(t, err, fabric.ErrFault)
		assert.ErrorContains(t, err, "read-only")
	}
}
