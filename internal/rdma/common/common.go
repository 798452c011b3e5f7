// Package common is the parts from which the verbs and efa providers are both built:
// registered buffers, the layout of frames in them, polling, and RDMA transfers.
//
// Unless it says otherwise, a type is for the one goroutine that holds the
// engine's lock.
package common

import (
	"errors"
	"io"
	"slices"
)

// Closers are closed in the reverse of the order in which they were made.
type Closers []io.Closer

// Close closes them all.
func (b Closers) Close() error {
	var errs []error
	for _, item := range slices.Backward(b) {
		errs = append(errs, item.Close())
	}
	return errors.Join(errs...)
}
