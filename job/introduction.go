package job

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/launcher"
)

const (
	introductionVersion = 1
	maxIntroduction     = 64 << 20
	introductionFrame   = 64 // the most bytes that are not tokens

	// maxSide lets any job connect, and keeps a merged group's roots within a signature.
	maxSide = launcher.MaxSize
)

// An introduction is one side of a group that is being made.
type introduction struct {
	Version int
	Group   groupID
	Tokens  []string
}

func (g *Group) introduce(id groupID) []byte {
	text, _ := json.Marshal(introduction{introductionVersion, id, g.members.tokens(g.own)}) // it has only plain types
	return text
}

// checkSide refuses a group whose introduction the other job would pass over.
func (g *Group) checkSide() error {
	if g.own.count > maxSide {
		return fmt.Errorf("%w: this group has %d ranks, and one side may have %d: connect a part of it", fabric.ErrLimit, g.own.count, maxSide)
	}
	length := introductionFrame
	for _, token := range g.members.tokens(g.own) {
		length += len(token) + len(`"",`)
	}
	if length > maxIntroduction {
		return fmt.Errorf("%w: this group's addresses take %d bytes, and one side's may take %d: connect a part of it, or use fewer rails", fabric.ErrLimit, length, maxIntroduction)
	}
	return nil
}

func readIntroduction(text []byte) (in introduction, err error) {
	// Counting comes first, since decoding makes many times more of short tokens.
	if bytes.Count(text, []byte(",")) > maxSide+introductionFrame || json.Unmarshal(text, &in) != nil ||
		in.Version != introductionVersion || len(in.Tokens) == 0 || len(in.Tokens) > maxSide {
		return in, fmt.Errorf("%w: the other job was built with another version of Weft", fabric.ErrProtocol)
	}
	return in, nil
}

func receiveIntroduction(ctx context.Context, space fabric.Space, m fabric.Match) ([]byte, *fabric.Peer, error) {
	message, err := space.Claim(ctx, m)
	if err != nil {
		return nil, nil, err
	}
	defer message.Discard()
	text := make([]byte, min(message.Size, maxIntroduction))
	_, err = message.Recv(ctx, text)
	return text, message.From, err
}
