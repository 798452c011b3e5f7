package engine

import "fmt"

// What a program, or its peers, may ask of one endpoint. docs/limits.md states these.
const (
	maxPeers     = 1 << 16 // live ones
	maxStrangers = 4096    // connections that have proved nothing yet
	maxReceives  = 1 << 20 // that wait for a message
	maxOutgoing  = 1 << 20 // pending sends and accesses, for each peer
	maxRegions   = 1 << 20

	// MaxSegments is the most that one batch may have.
	MaxSegments = 1 << 16
)

var (
	errTooManyPeers    = fmt.Errorf("%w: the endpoint has %d peers: close some, or spread them over more endpoints", ErrLimit, maxPeers)
	errTooManyReceives = fmt.Errorf("%w: %d receives are posted: wait for some before posting more", ErrLimit, maxReceives)
	errTooManyOutgoing = fmt.Errorf("%w: %d operations on this peer are pending: wait for some before posting more", ErrLimit, maxOutgoing)
	errTooManyRegions  = fmt.Errorf("%w: the endpoint has %d regions: close some, or register fewer and larger ones", ErrLimit, maxRegions)
)

func errTooManySegments(count int) error {
	return fmt.Errorf("%w: the batch has %d segments and the limit is %d: split it", ErrLimit, count, MaxSegments)
}
