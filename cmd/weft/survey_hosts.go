package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/launch/launcher"
)

const (
	maxSurveyMessage = 1 << 10

	// An RDMA path may connect well after tcp, if its first request is lost.
	rdmaPathWait = 10 * time.Second
)

// A surveyPeer is the connection to the other host's survey, which keeps the two in step.
type surveyPeer struct {
	endpoint *fabric.Endpoint
	peer     *fabric.Peer
}

// meetSurvey connects to the other side, and checks that it will run the same steps.
func meetSurvey(ctx context.Context, at *rendezvous, providers, steps string) (*surveyPeer, error) {
	config := at.config()
	config.Provider = providers
	endpoint, err := fabric.Open(config)
	if err != nil {
		return nil, err
	}
	other := &surveyPeer{endpoint: endpoint}
	if other.peer, err = at.findPeer(ctx, endpoint); err != nil {
		other.close()
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, at.wait)
	defer cancel()
	theirs, err := other.exchange(ctx, steps)
	switch {
	case err != nil:
		err = fmt.Errorf("the other side does not answer as weft survey: %w", err)
	case theirs != steps:
		err = fmt.Errorf("this side would run %q with the other, which would run %q; run the same weft survey, with the same --only, on both", steps, theirs)
	default:
		return other, nil
	}
	other.close()
	return nil, err
}

// await returns once the other side has reached the step too. Without it, a step that
// fails early on one side would leave the two waiting for each other at different steps.
func (s *surveyPeer) await(ctx context.Context, step string) error {
	defer showStatus("waiting for the other side to reach " + step)()
	if _, err := s.exchange(ctx, step); err != nil {
		return fmt.Errorf("the other side did not reach this step: %w", err)
	}
	return nil
}

// checkPath fails unless a path of the provider connects in time. The steps fall back on tcp, and would pass without one.
func (s *surveyPeer) checkPath(providerName string, wait time.Duration) error {
	for deadline := time.Now().Add(wait); ; time.Sleep(redialInterval) {
		if slices.ContainsFunc(s.peer.Paths(), func(p fabric.PathInfo) bool { return p.Provider == providerName }) {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("no %s path reached the other side within %v, so the figures between the two may be tcp's; see the doctor step and the warnings", providerName, wait)
		}
	}
}

func (s *surveyPeer) exchange(ctx context.Context, ours string) (theirs string, err error) {
	if err := s.peer.Send(ctx, 0, []byte(ours)); err != nil {
		return "", err
	}
	buf := make([]byte, maxSurveyMessage)
	status, err := s.peer.Recv(ctx, 0, buf)
	if err != nil && !errors.Is(err, fabric.ErrTruncated) {
		return "", err
	}
	return string(buf[:status.Len]), nil
}

func (s *surveyPeer) close() { launcher.CloseWithin(s.endpoint, exitGrace) }
