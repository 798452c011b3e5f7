// Package pmix reaches a launcher that serves PMIx, such as Open MPI's mpirun.
//
// It loads libpmix at run time and declares the little of the standard ABI that
// it uses, so it needs neither headers to build nor the library to start. Without
// cgo, or under the nopmix tag, [Open] says why it cannot work.
package pmix

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
)

// DefaultLibrary is the name of every libpmix since version 2.
const DefaultLibrary = "libpmix.so.2"

// valueKey is where each rank puts its value.
const valueKey = "weft1"

// opened is never cleared, since libpmix does not survive a second start.
var opened atomic.Bool

// A Client is this process's connection to its launcher. Goroutines may share it.
// A call whose context ends continues in a background goroutine, since libpmix can cancel nothing.
type Client struct {
	identity
}

type identity struct {
	job        string
	rank, size int
}

// Open loads a library and connects to the server that the environment names.
func Open(ctx context.Context, library string) (*Client, error) {
	if err := load(library); err != nil {
		return nil, err
	}
	if opened.Swap(true) {
		return nil, errors.New("a process can join only once")
	}
	id, err := within(ctx, connect)
	if err != nil {
		return nil, fmt.Errorf("%w (is %s as new as the launcher's own? WEFT_PMIX_LIBRARY names another)", err, library)
	}
	return &Client{id}, nil
}

// Rank returns this process's rank.
func (c *Client) Rank() int { return c.rank }

// Size returns the number of ranks.
func (c *Client) Size() int { return c.size }

// Job returns the launcher's name for the job.
func (c *Client) Job() string { return c.job }

// Parent is empty, since Weft does not spawn through PMIx.
func (*Client) Parent(context.Context) (string, error) { return "", nil }

// Put stores this rank's one value, which others can get after the next Fence.
func (*Client) Put(ctx context.Context, value string) error {
	return until(ctx, func() error { return put(valueKey, value) })
}

// Fence returns once every rank has called it.
func (*Client) Fence(ctx context.Context) error { return until(ctx, fence) }

// Get returns what a rank put.
func (*Client) Get(ctx context.Context, rank int) (string, error) {
	return within(ctx, func() (string, error) { return get(rank, valueKey) })
}

// Publish gives a name a value, and reports whether the launcher let it.
func (*Client) Publish(ctx context.Context, name, value string) (bool, error) {
	return within(ctx, func() (bool, error) { return publish(name, value), nil })
}

// Lookup returns a name's value, which is empty if it has none.
func (*Client) Lookup(ctx context.Context, name string) (string, error) {
	return within(ctx, func() (string, error) { return lookup(name), nil })
}

// Unpublish removes a name, if it is there.
func (*Client) Unpublish(ctx context.Context, name string) error {
	return until(ctx, func() error {
		unpublish(name)
		return nil
	})
}

// Close tells the launcher that this rank is leaving in good order. Without
// that, mpirun kills the others.
func (*Client) Close(ctx context.Context) error { return until(ctx, finalize) }

// within waits for a blocking call for as long as ctx lasts.
func within[T any](ctx context.Context, call func() (T, error)) (none T, _ error) {
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

func until(ctx context.Context, call func() error) error {
	_, err := within(ctx, func() (struct{}, error) { return struct{}{}, call() })
	return err
}
