package fabricnet

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/weft-fabric/weft/fabric"
)

// A refusal is why a dial failed.
type refusal int

const (
	notRefused refusal = iota
	noListener
	backlogFull
	malformed
	tooManyStreams

	// otherVersion has the refuser's version added to it.
	otherVersion refusal = 256
)

func (r refusal) err() error {
	switch {
	case r == noListener:
		return refused("nobody listens for that service")
	case r == backlogFull:
		return refused(fmt.Sprintf("%d streams already wait to be accepted", maxBacklog))
	case r == tooManyStreams:
		return refused(fmt.Sprintf("the two endpoints have %d streams open already; close some", maxStreams))
	case r >= otherVersion:
		return fmt.Errorf("%w: that endpoint has version %d of streams, and this one %d; build both with the same Weft",
			fabric.ErrProtocol, r-otherVersion, version)
	}
	return protocolError("could not understand the dial")
}

func refused(why string) error { return fmt.Errorf("%w: %s", syscall.ECONNREFUSED, why) }

// answerDials serves the peer's requests for streams, until it ends.
func (s *session) answerDials() {
	ctx, all := context.Background(), fabric.Match{From: s.peer, Ignore: fabric.AnyTag}
	request := make([]byte, 1+maxService+1) // too long a name must not match once cut
	for {
		// Recv alone would spin, beside callers that have better use for the core.
		if _, err := s.opens.Probe(ctx, all); err != nil {
			return
		}
		status, err := s.opens.Recv(ctx, all, request)
		if err != nil && !errors.Is(err, fabric.ErrTruncated) {
			continue
		}
		id := streamID(status.Tag)
		if why := s.admit(id, request[:status.Len]); why != notRefused {
			// Waiting holds back a peer that dials without receiving. If it ends, Probe says so.
			_ = s.control.Send(ctx, s.peer, id.otherEnd().tag(kindRefused, int(why)), nil)
		}
	}
}

func (s *session) admit(id streamID, request []byte) refusal {
	switch {
	case len(request) == 0 || id.dialed():
		return malformed
	case request[0] != version:
		return otherVersion + version
	}
	l := s.mux.listenerFor(string(request[1:]))
	if l == nil {
		return noListener
	}
	return l.admit(s, id)
}
