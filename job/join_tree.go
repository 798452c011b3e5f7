package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/launch/launcher"
	"github.com/weft-fabric/weft/internal/wire"
)

// Ranks learn each other's addresses along a binomial tree over the fabric. The
// launcher gives each only its neighbours' invitations, two on average, which hold no secret.
// Neighbours greet each other, tokens are gathered up the tree, and the whole address table comes down: 4(N-1)
// messages. A rank that fails tells its neighbours why, and they tell theirs.
//
// A message starts with one of these marks.
const (
	joinSpace = "weft/join"

	greetingMark = "1 here\n"
	tokensMark   = "1 tokens\n"
	failureMark  = "1 failed\n"
)

const (
	// A neighbour that has greeted us is likely waiting for another rank, so it
	// gets this long past the deadline to say which.
	treeGrace = time.Second

	maxTokenBytes = 8 << 10
)

// A joinTree is one rank's part in that.
type joinTree struct {
	tree
	self  fabric.Addr
	space fabric.Space
	peers map[int]*fabric.Peer // the neighbours
}

func exchangeAddresses(ctx context.Context, ep *fabric.Endpoint, l *launcher.Launcher) (*addressTable, error) {
	t := &joinTree{tree: tree{l.Rank, l.Size}, space: ep.Space(joinSpace).Background(), peers: map[int]*fabric.Peer{}}
	neighbours := t.neighbours()
	invitation := ep.Invite()
	texts, err := l.Exchange(ctx, invitation.Text(), neighbours)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(texts, address.HoldsSecret); i >= 0 {
		return nil, fmt.Errorf("rank %d speaks wire version 1 and this one %d: run the same Weft on every rank", neighbours[i], wire.Version)
	}
	addrs, err := invitation.Accept(texts...)
	if err != nil {
		return nil, fmt.Errorf("the addresses of the neighbours %v: %w", neighbours, unwrapOp(err))
	}
	hints := l.Hints()
	defer takeRendezvousPort(ctx, ep, hints)()
	t.self = hints.OwnVia(ep.Addr())
	for i, rank := range neighbours {
		t.peers[rank], err = ep.Peer(hints.Via(i, addrs[i]))
		if err != nil {
			return nil, fmt.Errorf("the address of rank %d: %w", rank, err)
		}
	}
	all, err := t.exchangeTokens(ctx)
	if err != nil {
		t.reportFailure(ctx, err)
		return nil, err
	}
	return newAddressTable(strings.Split(all, "\n")), nil
}

// A neighbourResult is a neighbour's tokens, or why they did not come.
type neighbourResult struct {
	rank   int
	tokens string
	err    error
}

// exchangeTokens returns every rank's token, one to a line.
func (t *joinTree) exchangeTokens(joining context.Context) (string, error) {
	ctx, cancel := withGrace(joining, treeGrace)
	defer cancel()
	greetCtx, stop := context.WithCancel(joining)
	defer stop()
	results := make(chan neighbourResult, len(t.peers))
	for rank := range t.peers {
		greeting := t.post(rank, []byte(greetingMark))
		go func() {
			_, _ = greeting.Wait(greetCtx) // if it fails, so does listening
			tokens, err := t.receiveTokens(greetCtx, ctx, rank)
			results <- neighbourResult{rank, tokens, err}
		}()
	}

	children := t.children()
	below := make([]string, 1+len(children))
	below[0] = t.self.Token()
	for range children {
		h := <-results
		if h.err != nil {
			return "", h.err
		}
		below[1+slices.Index(children, h.rank)] = h.tokens
	}
	all := strings.Join(below, "\n")
	if t.rank != 0 {
		report := t.post(t.parent(), []byte(tokensMark+all))
		h := <-results
		report.Cancel()
		_, _ = report.Wait(ctx) // the answer tells whether it arrived
		all = h.tokens
		if h.err != nil {
			return "", h.err
		}
	}
	if len(children) > 0 {
		slices.Reverse(children) // the largest subtree has the furthest to go
		t.sendAll(ctx, children, []byte(tokensMark+all))
	}
	return all, nil
}

// receiveTokens returns the tokens that a neighbour sends after its greeting.
func (t *joinTree) receiveTokens(greetCtx, graceCtx context.Context, rank int) (string, error) {
	count := t.end(rank) - rank
	if rank < t.rank {
		count = t.size
	}
	text, err := t.receive(greetCtx, rank, count)
	if text == greetingMark {
		text, err = t.receive(graceCtx, rank, count)
		if err != nil && graceCtx.Err() != nil {
			return "", fmt.Errorf("%w: rank %d, or one that it waits for, has stalled", context.Cause(graceCtx), rank)
		}
	}
	switch {
	case err != nil && greetCtx.Err() != nil:
		return "", fmt.Errorf("%w: rank %d arrived, but does not answer", context.Cause(greetCtx), rank)
	case errors.Is(err, fabric.ErrPeerLost) || errors.Is(err, fabric.ErrPeerClosed):
		return "", fmt.Errorf("rank %d was lost during start-up: %w", rank, err)
	case err != nil:
		return "", fmt.Errorf("rank %d cannot be reached: %w", rank, err)
	}
	return readTokens(text, rank, count)
}

// readTokens takes count tokens, or a failure, from the message of a rank.
func readTokens(text string, rank, count int) (string, error) {
	if reason, failed := strings.CutPrefix(text, failureMark); failed {
		return "", remoteError(reason)
	}
	tokens, ok := strings.CutPrefix(text, tokensMark)
	if !ok || strings.Count(tokens, "\n") != count-1 {
		return "", fmt.Errorf("rank %d sent no addresses that this one can read: run the same build of Weft on every rank", rank)
	}
	return tokens, nil
}

// receive returns a neighbour's next message, which holds at most count tokens.
func (t *joinTree) receive(ctx context.Context, rank, count int) (string, error) {
	message, err := t.space.Claim(ctx, fabric.Match{From: t.peers[rank]})
	if err != nil {
		return "", err
	}
	defer message.Discard()
	data := make([]byte, min(message.Len, count*maxTokenBytes))
	if _, err := message.Recv(ctx, data); err != nil {
		return "", err
	}
	return textOf(data), nil
}

// A remoteError is another rank's failure.
type remoteError string

func (h remoteError) Error() string { return string(h) }

func (t *joinTree) reportFailure(joining context.Context, err error) {
	reason := err.Error()
	if !errors.As(err, new(remoteError)) {
		reason = fmt.Sprintf("rank %d reports: %v", t.rank, err)
	}
	patience := treeGrace // a neighbour admits us only once it has left the launcher's exchange
	if joining.Err() != nil {
		patience /= 4
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	t.sendAll(ctx, t.neighbours(), []byte(failureMark+reason))
}

// sendAll ignores a rank that has died, as it would a moment after Join.
func (t *joinTree) sendAll(ctx context.Context, ranks []int, data []byte) {
	var sends []fabric.Request
	for _, rank := range ranks {
		sends = append(sends, t.post(rank, data))
	}
	for _, send := range sends {
		_, _ = send.Wait(ctx)
	}
}

func (t *joinTree) post(rank int, data []byte) fabric.Request {
	return t.space.PostSend(t.peers[rank], 0, data)
}
