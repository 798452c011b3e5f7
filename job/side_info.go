package job

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/launch/launcher"
)

const (
	sideInfoVersion  = 1
	maxSideInfo      = 64 << 20
	sideInfoOverhead = 64 // the most bytes that are not tokens

	// maxSide lets any job connect, and keeps a merged group's roots within a signature.
	maxSide = launcher.MaxSize
)

// A sideInfo lists the addresses of one side of a group that is being made.
type sideInfo struct {
	Version int
	Group   groupID
	Tokens  []string
}

func (g *Group) encodeSideInfo(id groupID) []byte {
	text, _ := json.Marshal(sideInfo{sideInfoVersion, id, g.members.tokens(g.own)}) // it has only plain types
	return text
}

// checkSide refuses a group whose sideInfo the other job would pass over.
func (g *Group) checkSide() error {
	if g.own.count > maxSide {
		return fmt.Errorf("%w: this group has %d ranks, and one side may have %d: connect a part of it", fabric.ErrLimit, g.own.count, maxSide)
	}
	length := sideInfoOverhead
	for _, token := range g.members.tokens(g.own) {
		length += len(token) + len(`"",`)
	}
	if length > maxSideInfo {
		return fmt.Errorf("%w: this group's addresses take %d bytes, and one side's may take %d: connect a part of it, or use fewer rails", fabric.ErrLimit, length, maxSideInfo)
	}
	return nil
}

func decodeSideInfo(text []byte) (in sideInfo, err error) {
	// Counting comes first, since decoding makes many times more of short tokens.
	decoded := bytes.Count(text, []byte(",")) <= maxSide+sideInfoOverhead && json.Unmarshal(text, &in) == nil
	if !decoded || in.Version != sideInfoVersion || len(in.Tokens) == 0 || len(in.Tokens) > maxSide {
		return in, fmt.Errorf("%w: the other job was built with another version of Weft", fabric.ErrProtocol)
	}
	return in, nil
}

func receiveSideInfo(ctx context.Context, space fabric.Space, m fabric.Match) ([]byte, *fabric.Peer, error) {
	message, err := space.Claim(ctx, m)
	if err != nil {
		return nil, nil, err
	}
	defer message.Discard()
	text := make([]byte, min(message.Size, maxSideInfo))
	_, err = message.Recv(ctx, text)
	return text, message.From, err
}
