// Package ringconn is what the engine may ask of shared memory beyond package provider.
// It stays internal until a second provider has shown that its shape is right.
package ringconn

import "github.com/weft-fabric/weft/fabric/provider"

// A Conn is a lossless connection over a ring in memory, so quick that the engine's own calls are most of a
// small message's cost. These let it make fewer.
type Conn interface {
	// Room returns the longest body, up to want, that the next Send is sure to take
	// unless the connection ends first. It may be zero.
	Room(want int) int

	// Take returns the frame that Poll would next have passed to the Sink, or a nil
	// head. With wait, it may look for a microsecond or two. The head and body hold
	// until the next Take or Poll.
	Take(wait bool) (head *provider.Head, body []byte)
}
