package fabricnet

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/container/block"
	"github.com/weft-fabric/weft/internal/engine"
)

// version is the first byte of a request to open a stream. That request and its
// answer keep their form in every version, so that a mismatch can be reported.
const version = 2

const (
	// maxData is the most that is written as one small message.
	maxData = 32 << 10

	// maxMessage is the most that is written as one message of any kind.
	maxMessage = block.MaxSize

	maxService = 255

	// maxStreams is for one peer, and is as many as TCP has ports.
	maxStreams = 1 << 16
)

// spaces are where streams keep their messages. Errors in them may reach only this package's
// goroutines, so none counts as telling the program of a loss.
type spaces struct {
	hellos  fabric.Space // empty messages that start a session
	opens   fabric.Space // the version and a service, tagged with the new stream's id
	streams fabric.Space // all else, under the tags of streamID.tag
	control fabric.Space // streams again, for sends that hold none of the program's bytes
}

const streamsName = "weft/net/streams"

// streamsSpace is that space as the engine knows it, for the calls that only streams make.
var streamsSpace = engine.SpaceID(streamsName, engine.NamedSpace)

func spacesOf(e *fabric.Endpoint) spaces {
	streams := e.Space(streamsName)
	return spaces{
		hellos: e.Space("weft/net/hellos").Expendable(), opens: e.Space("weft/net/opens").Expendable(),
		streams: streams.Background(), control: streams.Expendable(),
	}
}

// A streamID names one end of a stream within a session. The dialer picks an even
// one, and the other end has the next, so that neither side's choices collide
// with the other's, even when an endpoint dials itself.
type streamID uint32

func (id streamID) otherEnd() streamID { return id ^ 1 }

func (id streamID) dialed() bool { return id&1 == 0 }

// A kind says what a message in the streams space is.
type kind uint8

// These go to a stream's reader. Their argument numbers them, except for the
// first two, which answer a dial.
const (
	kindAccepted kind = iota
	kindRefused       // its argument is a refusal
	kindData          // bytes that the writer had credit for
	kindEnd
	kindReset
)

// These go to a stream's writer, and have no body.
const (
	kindGrant kind = forWriter + iota // its argument is credit
	kindStop                          // nobody will read any more
)

const forWriter = 8

// A tag is the id of the end that it goes to, a kind, and an argument.
const (
	idShift, kindShift = 32, 28

	argumentMask = 1<<kindShift - 1
	withinHalf   = forWriter<<kindShift - 1
)

func (id streamID) tag(k kind, argument int) fabric.Tag {
	return fabric.Tag(id)<<idShift | fabric.Tag(k)<<kindShift | fabric.Tag(argument&argumentMask)
}

func parseTag(tag fabric.Tag) (id streamID, k kind, argument int) {
	return streamID(tag >> idShift), kind(tag >> kindShift & 15), int(tag & argumentMask)
}

// match selects all that a peer sends to the same half of a stream as tag.
func match(from *fabric.Peer, tag fabric.Tag) fabric.Match {
	return fabric.Match{From: from, Tag: tag &^ withinHalf, Ignore: withinHalf}
}

// takeWaiting receives a message without its body, if one is waiting.
func takeWaiting(space fabric.Space, m fabric.Match) (status fabric.Status, ok bool) {
	request := space.PostRecv(m, nil)
	request.Cancel()
	status, _ = request.Wait(context.Background()) // truncated, or else cancelled and from nobody
	return status, status.From != nil
}

// interrupted reports whether an operation failed only because ctx ended.
func interrupted(ctx context.Context, err error) bool {
	return ctx.Err() != nil && errors.Is(err, ctx.Err())
}

func protocolError(what string) error {
	return fmt.Errorf("%w: the other end of the stream %s", fabric.ErrProtocol, what)
}
