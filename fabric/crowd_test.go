package fabric_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric"
)

// A lane is one goroutine's numbered messages to another.
type lane struct {
	tag      fabric.Tag
	from, to talker
	sizes    []int
}

func TestManyGoroutinesShareTwoEndpoints(t *testing.T) {
	for _, name := range []string{"shm", "tcp"} {
		a, b := openPair(t, fabric.Config{Provider: name})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		var all sync.WaitGroup
		for i := range uint64(6) {
			l, rng := lane{tag: fabric.Tag(i), from: a, to: b}, rand.New(rand.NewPCG(i, 0))
			if i%3 == 0 {
				l.from, l.to = b, a
			}
			for len(l.sizes) < 1000 {
				limit := []int{1, 9, 9, 30, 100, 520, 520, 3500, 40_000, 200_000}[rng.IntN(10)]
				for range 7 {
					l.sizes = append(l.sizes, 8+rng.IntN(limit))
				}
			}
			all.Go(func() { assert.NoError(t, l.send(ctx, rand.New(rand.NewPCG(i, 1))), name) })
			all.Go(func() { assert.NoError(t, l.receive(ctx, rand.New(rand.NewPCG(i, 2))), name) })
		}
		all.Wait()
		cancel()
	}
}

func (l lane) send(ctx context.Context, rng *rand.Rand) (err error) {
	var posted []fabric.Request
	for i := 0; i < len(l.sizes) && err == nil; i++ {
		data := binary.LittleEndian.AppendUint64(make([]byte, l.sizes[i]-8, l.sizes[i]), uint64(i))
		if rng.IntN(5) == 0 {
			err = l.from.peer.Send(ctx, l.tag, data)
		} else {
			posted = append(posted, l.from.peer.PostSend(l.tag, data))
		}
		for wait := rng.IntN(30) == 0 || i == len(l.sizes)-1; wait && len(posted) > 0 && err == nil; posted = posted[1:] {
			_, err = posted[0].Wait(ctx)
		}
		if err == nil && rng.IntN(200) == 0 {
			err = l.from.peer.Flush(ctx)
		}
	}
	return err
}

func (l lane) receive(ctx context.Context, rng *rand.Rand) error {
	buf := make([]byte, 200_008)
	for i := 0; i < len(l.sizes); {
		var status fabric.Status
		var err error
		switch rng.IntN(5) {
		case 0:
			request := l.to.peer.PostRecv(l.tag, buf)
			request.Cancel()
			status, err = request.Wait(ctx)
			if errors.Is(err, context.Canceled) {
				continue
			}
		case 1:
			status, err = l.to.PostRecv(fabric.Match{Tag: l.tag}, buf).Wait(ctx)
		default:
			status, err = l.to.peer.Recv(ctx, l.tag, buf)
		}
		if err != nil {
			return err
		}
		if status.Len != l.sizes[i] || binary.LittleEndian.Uint64(buf[status.Len-8:]) != uint64(i) {
			return fmt.Errorf("lane %d: receive %d got another message, of %d bytes", l.tag, i, status.Len)
		}
		i++
	}
	return nil
}
