package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/fabric"
)

const (
	// protocolVersion changes with the meaning of anything that two doctors exchange.
	protocolVersion = 2

	// Values go in pieces, one at a time, to cross a path that drops large packets.
	pieceSize    = 512
	maxValueSize = 1 << 20
)

var errOtherVersion = errors.New("the other side is not this version of weft doctor")

type envelope[T any] struct {
	Doctor int
	Body   T
}

// swap gives the peer our value, and returns its own.
func swap[T any](ctx context.Context, peer *fabric.Peer, ours T) (T, error) {
	var theirs envelope[T]
	unsent, err := json.Marshal(envelope[T]{protocolVersion, ours})
	if err != nil {
		return theirs.Body, err
	}
	var received []byte
	for piece := make([]byte, pieceSize); len(received) < maxValueSize; {
		sent := min(len(unsent), pieceSize)
		n, err := exchange(ctx, peer, unsent[:sent], piece)
		if err != nil {
			return theirs.Body, fmt.Errorf("the other side did not finish: %w", err)
		}
		unsent, received = unsent[sent:], append(received, piece[:n]...)
		if sent == 0 && n == 0 {
			break
		}
	}
	if json.Unmarshal(received, &theirs) != nil || theirs.Doctor != protocolVersion {
		return theirs.Body, errOtherVersion
	}
	return theirs.Body, nil
}

// exchange sends one message and receives one, whose length it returns.
func exchange(ctx context.Context, peer *fabric.Peer, ours, theirs []byte) (int, error) {
	received := peer.PostRecv(0, theirs)
	sendErr := peer.Send(ctx, 0, ours)
	status, err := received.Wait(ctx)
	if err == nil {
		err = sendErr
	}
	return status.Len, err
}
