package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/launcher"
)

// Ranks learn each other's addresses along a binomial tree over the fabric. The
// launcher gives each only its neighbours', two on average. Tokens are gathered
// up the tree and the whole roster comes down, in 2(N-1) messages. A rank that
// fails tells its neighbours why, and they tell theirs.
//
// A message is tagged with its sender's rank, and starts with one of these.
const (
	joinSpace = "weft/join"

	rosterMark  = "1 tokens\n"
	failureMark = "1 failed\n"
)

const (
	// Each level of the tree waits this much longer than the one below, so that
	// the rank next to a silent one is the first to complain.
	levelGrace = 50 * time.Millisecond
	treeGrace  = time.Second // more than the deepest tree's levels take

	maxTokenBytes = 8 << 10
)

// A joinTree is one rank's place in the tree. Below it are the ranks that follow
// it, up to end.
type joinTree struct {
	ep         *fabric.Endpoint
	space      fabric.Space
	rank, size int
	addrs      map[int]fabric.Addr // of the neighbours
}

func (t *joinTree) parent() int { return t.rank & (t.rank - 1) }

func (t *joinTree) end(rank int) int {
	if rank == 0 {
		return t.size
	}
	return min(rank+rank&-rank, t.size)
}

func (t *joinTree) children() []int {
	var children []int
	for step := 1; t.rank+step < t.end(t.rank); step *= 2 {
		children = append(children, t.rank+step)
	}
	return children
}

func learnRoster(ctx context.Context, ep *fabric.Endpoint, l *launcher.Launcher) (*roster, error) {
	t := &joinTree{ep: ep, space: ep.Space(joinSpace), rank: l.Rank, size: l.Size, addrs: map[int]fabric.Addr{}}
	neighbours := t.children()
	if t.rank != 0 {
		neighbours = append(neighbours, t.parent())
	}
	tokens, err := l.Exchange(ctx, ep.Addr().Token(), neighbours)
	if err != nil {
		return nil, err
	}
	for i, rank := range neighbours {
		if t.addrs[rank], err = fabric.ParseAddr(tokens[i]); err != nil {
			return nil, fmt.Errorf("the address of rank %d: %w", rank, err)
		}
	}
	all, err := t.spread(ctx)
	if err != nil {
		t.tell(err)
		return nil, err
	}
	return newRoster(strings.Split(all, "\n")), nil
}

// A hearing is what came of listening to a neighbour.
type hearing struct {
	rank   int
	tokens string
	err    error
}

// spread returns every rank's token, one to a line.
func (t *joinTree) spread(joining context.Context) (string, error) {
	ctx, cancel := outlive(joining, treeGrace+levelGrace)
	defer cancel()
	heard := make(chan hearing, len(t.addrs))
	for rank := range t.addrs {
		grace := levelGrace * time.Duration(bits.Len(uint(t.end(rank)-rank)))
		if rank < t.rank {
			grace = treeGrace
		}
		go func() {
			ctx, cancel := outlive(joining, grace)
			defer cancel()
			tokens, err := t.listen(ctx, rank)
			heard <- hearing{rank, tokens, err}
		}()
	}

	children := t.children()
	below := make([]string, 1+len(children))
	below[0] = t.ep.Addr().Token()
	for range children {
		h := <-heard
		if h.err != nil {
			return "", h.err
		}
		below[1+slices.Index(children, h.rank)] = h.tokens
	}
	all := strings.Join(below, "\n")
	if t.rank != 0 {
		report := t.post(t.parent(), []byte(rosterMark+all))
		h := <-heard
		if report.Cancel(); h.err != nil {
			return "", h.err
		}
		all = h.tokens
		_, _ = report.Wait(ctx) // the answer shows that it arrived
	}
	slices.Reverse(children) // the largest subtree has the furthest to go
	t.sendAll(ctx, children, rosterMark+all)
	return all, nil
}

// listen returns the tokens in a neighbour's one message.
func (t *joinTree) listen(ctx context.Context, rank int) (string, error) {
	match := fabric.Match{Tag: fabric.Tag(rank)}
	var message *fabric.Message
	peer, err := t.ep.Connect(ctx, t.addrs[rank])
	if err == nil {
		message, err = t.space.Claim(ctx, fabric.Match{From: peer, Tag: match.Tag})
	}
	if _, lastWords := t.space.Peek(match); err != nil && lastWords {
		message, err = t.space.Claim(ctx, match) // it spoke and left before we connected
	}
	count := t.end(rank) - rank
	if rank < t.rank {
		count = t.size
	}
	var data []byte
	if err == nil {
		data = make([]byte, min(message.Len, count*maxTokenBytes))
		_, err = message.Recv(ctx, data)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return "", fmt.Errorf("%w: rank %d arrived, but does not answer", context.Cause(ctx), rank)
	case errors.Is(err, fabric.ErrPeerLost) || errors.Is(err, fabric.ErrPeerClosed):
		return "", fmt.Errorf("rank %d was lost during start-up: %w", rank, err)
	case err != nil:
		return "", fmt.Errorf("rank %d cannot be reached: %w", rank, err)
	}
	text := string(data)
	if reason, failed := strings.CutPrefix(text, failureMark); failed {
		return "", hearsay(reason)
	}
	tokens, ok := strings.CutPrefix(text, rosterMark)
	if !ok || strings.Count(tokens, "\n") != count-1 {
		return "", fmt.Errorf("rank %d sent no roster that this one can read: run the same build of Weft on every rank", rank)
	}
	return tokens, nil
}

// hearsay is another rank's failure.
type hearsay string

func (h hearsay) Error() string { return string(h) }

func (t *joinTree) tell(err error) {
	reason := err.Error()
	if !errors.As(err, new(hearsay)) {
		reason = fmt.Sprintf("rank %d reports: %v", t.rank, err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), treeGrace/4)
	defer cancel()
	t.sendAll(ctx, slices.Collect(maps.Keys(t.addrs)), failureMark+reason)
}

// sendAll ignores a rank that has died, as it would a moment after Join.
func (t *joinTree) sendAll(ctx context.Context, ranks []int, text string) {
	data := []byte(text)
	var sends []fabric.Request
	for _, rank := range ranks {
		sends = append(sends, t.post(rank, data))
	}
	for _, send := range sends {
		_, _ = send.Wait(ctx)
	}
}

func (t *joinTree) post(rank int, data []byte) fabric.Request {
	peer, _ := t.ep.Peer(t.addrs[rank]) // only a closed endpoint or a bad address fails
	return t.space.PostSend(peer, fabric.Tag(t.rank), data)
}

// outlive returns a context that ends when ctx is cancelled, or a grace after its deadline.
func outlive(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			grace = 0
		}
		time.AfterFunc(grace, func() { cancel(context.Cause(ctx)) })
	})
	return longer, func() {
		stop()
		cancel(nil)
	}
}
