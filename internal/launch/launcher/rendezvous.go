package launcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// The tags of version 1 of the rendezvous.
const (
	tagArrival fabric.Tag = 1<<32 + iota
	tagOutcome
)

// maxMessage has room for the tokens of a rank's neighbours at their longest.
const maxMessage = 128 << 10

// An arrival is what a rank tells rank 0.
type arrival struct {
	Rank, Size int
	Value      string
	Wanted     []int
	View       view
	TimeUp     bool // sent after the first, to ask who is missing
}

// An outcome is rank 0's one answer.
type outcome struct {
	Values  []string
	Hints   Hints
	Missing string // the ranks that time ran out for
	Refusal string

	advice string // for rank 0's own error
}

// A rendezvous is a bootstrap at rank 0's host and port. It uses an endpoint of its
// own, so that the port closes and the connections go once the job has started.
type rendezvous struct {
	at         meetingPoint
	hasSpare   bool
	rank, size int
	hints      Hints // once Exchange has returned
}

// serve is rank 0's part.
func (r *rendezvous) serve(ctx context.Context, me arrival) (outcome, error) {
	at := r.at
	ep, err := at.listen(ctx)
	if errors.Is(err, syscall.EADDRINUSE) && r.hasSpare && !at.hasRankZero(ctx) {
		at = at.spare()
		var spareErr error
		ep, spareErr = at.listen(ctx)
		if spareErr == nil {
			err = nil
		}
	}
	if err != nil {
		return outcome{}, err
	}
	defer CloseWithin(ep, BriefClose)
	result, err := serveRendezvous(ctx, ep, me)
	switch {
	case result.Missing != "" && at.port != r.at.port:
		result.advice = fmt.Sprintf("; another program has port %d, so rank 0 listened on %d: open that, or %s", r.at.port, at.port, hintOtherPort)
	case result.Missing != "" && at.listenHost() != "":
		result.advice = fmt.Sprintf("; rank 0 listens only on loopback, since it was given %s: for ranks on other hosts, give it the address that they use", at.host)
	case len(result.Hints.Own) > 0:
		result.Hints.Port = at.port
	}
	return result, err
}

func (r *rendezvous) Exchange(ctx context.Context, value string, wanted []int) ([]string, error) {
	meet := r.join
	if r.rank == 0 {
		meet = r.serve
	}
	result, err := meet(ctx, arrival{Rank: r.rank, Size: r.size, Value: value, Wanted: wanted})
	switch {
	case err != nil:
	case result.Missing != "" && timedOut(ctx):
		err = fmt.Errorf("%w: %s did not arrive%s", context.Cause(ctx), result.Missing, result.advice)
	case result.Missing != "":
		err = fmt.Errorf("another rank timed out (%w): %s did not arrive%s", context.DeadlineExceeded, result.Missing, result.advice)
	case result.Refusal != "":
		err = errors.New(result.Refusal)
	case len(result.Values) != len(wanted):
		err = errors.New("rank 0 gave a senseless answer")
	}
	r.hints = result.Hints
	return result.Values, err
}

func (*rendezvous) Close(context.Context) error { return nil }

// BriefClose is how long start-up waits for an endpoint to close.
const BriefClose = diagnosisTimeout / 4

// CloseWithin closes an endpoint, but stops waiting for that if a peer is slow to take
// what was sent. One that is stopped would hold it for the peer timeout.
func CloseWithin(ep *fabric.Endpoint, limit time.Duration) {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_ = ep.Close() // a peer that was not reached reports that itself
	}()
	select {
	case <-closed:
	case <-time.After(limit):
	}
}

// join connects to rank 0 and waits for its answer.
func (r *rendezvous) join(ctx context.Context, me arrival) (result outcome, err error) {
	var c call
	if r.hasSpare {
		c = r.at.callWithSpare(ctx)
	} else {
		// A proxy hangs up until rank 0 is there, but it does not talk.
		c = r.at.call(ctx, func(err error) bool { return errors.Is(err, fabric.ErrProtocol) })
	}
	if c.err != nil {
		return result, c.err
	}
	ep, zero := c.ep, c.zero
	defer CloseWithin(ep, BriefClose)
	me.View = viewOf(zero)
	err = send(ctx, zero, tagArrival, me)
	if err == nil {
		_, err = receive(ctx, ep, fabric.Match{From: zero, Tag: tagOutcome}, &result)
	}
	if err != nil && timedOut(ctx) {
		asking, cancel := extend(ctx, diagnosisTimeout)
		defer cancel()
		me.TimeUp = true
		_ = send(asking, zero, tagArrival, me) // it may have answered and left
		_, err = receive(asking, ep, fabric.Match{From: zero, Tag: tagOutcome}, &result)
		if err != nil {
			return result, fmt.Errorf("%w: rank 0 does not answer", context.Cause(ctx))
		}
	}
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("rank 0 left during start-up: %w", err)
	}
	return result, err
}

func send[M arrival | outcome](ctx context.Context, to *fabric.Peer, tag fabric.Tag, message M) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return to.Send(ctx, tag, data)
}

var errMalformed = errors.New("a senseless message")

func receive[M arrival | outcome](ctx context.Context, ep *fabric.Endpoint, match fabric.Match, into *M) (*fabric.Peer, error) {
	message, err := ep.Claim(ctx, match)
	if err != nil {
		return nil, err
	}
	// A deadline that fell between the claim and this would lose the message.
	ctx, cancel := extend(ctx, diagnosisTimeout)
	defer cancel()
	data := make([]byte, min(message.Len, maxMessage))
	_, err = message.Recv(ctx, data)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		message.Discard()
		return message.From, errMalformed
	}
	return message.From, nil
}
