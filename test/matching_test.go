package test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestAnUnmatchedMessageHoldsUpNoOtherTag(t *testing.T) { onMedia(t, between(checkOvertaking)) }

func checkOvertaking(t *testing.T, senders, receivers lab.Host) {
	sender, receiver := connected(t, senders, receivers)
	for _, size := range []int{8 * kib, 8 * mib} {
		receiving := receiveAround.Start(receiver, sandwich{sender.Token, size})
		receiving.AwaitStep()
		sending := sendSandwich.Start(sender, sandwich{receiver.Token, size})
		sending.AwaitStep()
		receiving.AwaitStep()

		receiving.Cancel()
		receiving.Wait()
		assert.Equal(t, size == 8*mib, sending.Wait(), "whether %d bytes waited for their receive", size)
	}
	closeAll(t, sender, receiver)
}

// A sandwich is a message of some size with tag 1, between two of 8 bytes with tag 0.
type sandwich struct {
	Peer string
	Size int
}

// sendSandwich steps once the small sends are complete, and reports whether the
// other was still pending then.
var sendSandwich = lab.NewRole("send a sandwich", func(ctx context.Context, r *lab.Rank, s sandwich) (bool, error) {
	peer := r.Peer(s.Peer)
	first := peer.PostSend(0, lab.Payload(0, 8))
	middle := peer.PostSend(1, lab.Payload(1, s.Size))
	last := peer.PostSend(0, lab.Payload(2, 8))
	if err := waitAll(ctx, first, last); err != nil {
		return false, err
	}
	pending := !middle.Done()
	r.Step()
	return pending, waitAll(ctx, middle)
})

// receiveAround steps once it has posted for the small messages, and again once it
// has them. It asks for the other when its context ends.
var receiveAround = lab.NewTask("receive around the middle", func(stop context.Context, r *lab.Rank, s sandwich) error {
	ctx, peer, small := context.WithoutCancel(stop), r.Peer(s.Peer), make([]byte, 16)
	first, last := peer.PostRecv(0, small[:8]), peer.PostRecv(0, small[8:])
	r.Step()
	if err := errors.Join(waitAll(ctx, first, last), lab.CheckPayload(small[:8], 0, 8), lab.CheckPayload(small[8:], 2, 8)); err != nil {
		return err
	}
	r.Step()
	<-stop.Done()
	return expect(ctx, peer, 1, 1, s.Size)
})

func waitAll(ctx context.Context, requests ...fabric.Request) (failures error) {
	for _, request := range requests {
		_, err := request.Wait(ctx)
		failures = errors.Join(failures, err)
	}
	return failures
}

func TestNilAndEmptyMessagesKeepTheirTagsAndPlaces(t *testing.T) {
	onMedia(t, between(checkEmptyMessages))
}

func checkEmptyMessages(t *testing.T, senders, receivers lab.Host) {
	sender, receiver := connected(t, senders, receivers)

	receiving := receiveSparse.Start(receiver, lab.None{})
	receiving.AwaitStep()
	sendSparse.Run(sender, receiver.Token)
	receiving.Wait()

	sending := sendSparse.Start(sender, receiver.Token) // and now they come before their receives
	sending.AwaitStep()
	receiveSparse.Run(receiver, lab.None{})
	sending.Wait()

	assert.False(t, hasUnreceived.Run(receiver, lab.None{}))
	closeAll(t, sender, receiver)
}

// sparse lists messages, each to be sent with its index as its tag.
func sparse() [][]byte {
	const none = -1 // for a nil slice
	sizes := []int{none, 0, 8, none, none, mib, 0, 1, 0, 0, 8 * kib, none, 100 * kib, 0, none}
	messages := make([][]byte, len(sizes))
	for n, size := range sizes {
		if size != none {
			messages[n] = lab.Payload(n, size)
		}
	}
	return messages
}

// sendSparse steps once the peer holds the messages or their announcements.
var sendSparse = lab.NewTask("send sparse messages", func(ctx context.Context, r *lab.Rank, token string) error {
	peer := r.Peer(token)
	var requests []fabric.Request
	for n, message := range sparse() {
		post := peer.PostSend
		if n%4 == 1 {
			post = peer.PostSendSync
		}
		requests = append(requests, post(fabric.Tag(n), message))
	}
	if err := peer.Flush(ctx); err != nil {
		return err
	}
	r.Step()
	return waitForSparse(ctx, requests)
})

// receiveSparse posts a receive with any tag for each message, and steps.
var receiveSparse = lab.NewTask("receive sparse messages", func(ctx context.Context, r *lab.Rank, _ lab.None) error {
	var buffers [][]byte
	var requests []fabric.Request
	for n, message := range sparse() {
		var buf []byte // which will do for an empty message
		if len(message) > 0 || n%2 == 0 {
			buf = make([]byte, len(message)+8)
		}
		buffers = append(buffers, buf)
		requests = append(requests, r.Endpoint().PostRecv(fabric.Match{Ignore: fabric.AnyTag}, buf))
	}
	r.Step()
	err := waitForSparse(ctx, requests)
	for n, message := range sparse() {
		err = errors.Join(err, lab.CheckPayload(buffers[n][:len(message)], n, len(message)))
		if !isAll(buffers[n][len(message):], 0) {
			err = errors.Join(err, fmt.Errorf("message %d wrote past its end", n))
		}
	}
	return err
})

func waitForSparse(ctx context.Context, requests []fabric.Request) error {
	for n, message := range sparse() {
		status, err := requests[n].Wait(ctx)
		if err != nil {
			return err
		}
		if status.Tag != fabric.Tag(n) || status.Len != len(message) || status.Size != len(message) {
			return fmt.Errorf("message %d, of %d bytes, ended as %+v", n, len(message), status)
		}
	}
	return nil
}
