package pmi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
)

var errHungUp = errors.New("the launcher hung up")

// callChecked is call, but returns an error if the launcher refuses.
func (c *Client) callChecked(ctx context.Context, request string) (message, error) {
	reply, err := c.call(ctx, request)
	if err == nil && !reply.ok() {
		verb, _, _ := strings.Cut(request, " ") // the rest may be a secret
		return nil, fmt.Errorf("the launcher refused %s: %.100q", verb, reply["msg"])
	}
	return reply, err
}

func (c *Client) call(ctx context.Context, request string) (message, error) {
	select {
	case <-c.turn:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	err := c.send(request)
	var reply message
	if err == nil {
		reply, err = c.await(ctx, c.replies)
	}
	if err == nil {
		c.turn <- struct{}{}
		return reply, nil
	}
	go func() { // the next caller must not take this one's reply
		_, _ = c.await(context.Background(), c.replies)
		c.turn <- struct{}{}
	}()
	return nil, err
}

func (c *Client) send(request string) error {
	if _, err := c.conn.Write([]byte("cmd=" + request + "\n")); err != nil {
		return errHungUp
	}
	return nil
}

func (c *Client) await(ctx context.Context, from <-chan message) (message, error) {
	select {
	case reply := <-from:
		return reply, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-c.closed:
	}
	select {
	case reply := <-from:
		return reply, nil
	default:
		return nil, c.closeErr
	}
}

func (c *Client) read() {
	defer close(c.closed)
	c.closeErr = errHungUp
	lines := newScanner(c.conn)
	for lines.Scan() {
		reply, to := parse(lines.Text()), c.replies
		if reply["cmd"] == "barrier_out" {
			to = c.barrierDone
		}
		select {
		case to <- reply:
		default:
			return // nothing asked for so many
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		c.closeErr = fmt.Errorf("a line from the launcher is %w", errTooLong)
	}
}
