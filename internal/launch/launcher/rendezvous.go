package launcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/errs"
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
	TimeUp     bool // sent after the first, to ask who is missing
}

// An outcome is rank 0's one answer.
type outcome struct {
	Values  []string
	Missing string // the ranks that time ran out for
	Refusal string
}

// A rendezvous is a bootstrap at rank 0's host and port. It uses an endpoint of its
// own, so that the port closes and the connections go once the job has started.
type rendezvous struct {
	address    fabric.Addr
	rank, size int
	config     fabric.Config
}

func newRendezvous(address string, rank, size int, config fabric.Config) (*rendezvous, error) {
	host, port, err := net.SplitHostPort(address)
	parsed, errParse := fabric.ParseAddr(address)
	if err != nil || errParse != nil || strings.Trim(port, "0123456789") != "" { // a token passes for both
		return nil, errors.New("the rendezvous must be host:port, with an IPv6 host in brackets and a port from 1 to 65535")
	}
	if config.Key == "" {
		return nil, fmt.Errorf("the rendezvous at %s needs a key: set WEFT_KEY to the same long, random secret for every rank", address)
	}
	// Rank 0 may not know itself by the name that the others use, so it listens on every interface.
	if ip, _ := netip.ParseAddr(host); !ip.IsLoopback() && host != "localhost" {
		host = ""
	}
	if rank != 0 {
		port = "0"
	}
	config.Provider, config.Providers, config.Listen = "tcp", nil, net.JoinHostPort(host, port)
	return &rendezvous{parsed, rank, size, config}, nil
}

func (r *rendezvous) Exchange(ctx context.Context, value string, wanted []int) ([]string, error) {
	ep, err := fabric.Open(r.config)
	if err != nil {
		return nil, err
	}
	me := arrival{Rank: r.rank, Size: r.size, Value: value, Wanted: wanted}
	meet := r.join
	if r.rank == 0 {
		meet = serveRendezvous
	}
	result, err := meet(ctx, ep, me)
	switch {
	case err != nil:
	case result.Missing != "" && timedOut(ctx):
		err = fmt.Errorf("%w: %s did not arrive", context.Cause(ctx), result.Missing)
	case result.Missing != "":
		err = fmt.Errorf("another rank timed out (%w): %s did not arrive", context.DeadlineExceeded, result.Missing)
	case result.Refusal != "":
		err = errors.New(result.Refusal)
	case len(result.Values) != len(wanted):
		err = errors.New("rank 0 gave a senseless answer")
	}
	CloseWithin(ep, BriefClose)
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
func (r *rendezvous) join(ctx context.Context, ep *fabric.Endpoint, me arrival) (result outcome, err error) {
	zero, err := r.connectToRankZero(ctx, ep)
	if err != nil {
		return result, err
	}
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

// connectToRankZero keeps trying, since rank 0 may start last, and its name may be unknown
// until then.
func (r *rendezvous) connectToRankZero(ctx context.Context, ep *fabric.Endpoint) (*fabric.Peer, error) {
	reason := errors.New("no answer")
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, time.Second/2) {
		zero, err := ep.Connect(ctx, r.address)
		switch {
		case err == nil:
			return zero, nil
		case errors.Is(err, fabric.ErrAuth):
			return nil, fmt.Errorf("give every rank the same WEFT_KEY, and every job a port of its own: %w", err)
		case errors.Is(err, errs.ErrVersion):
			return nil, fmt.Errorf("rank 0: %w", err)
		case ctx.Err() == nil:
			reason = err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: rank 0 did not arrive, or has given up: %w", context.Cause(ctx), reason)
		}
	}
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
