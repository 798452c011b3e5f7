// Package fabricnet runs byte streams over a fabric, as [net.Conn] and
// [net.Listener]. A program written for TCP thus gets shared memory on one node,
// every rail between nodes, and streams that outlive the loss of a rail.
//
// A server listens for a service, which is any short name:
//
//	listener, err := fabricnet.Listen(endpoint, "api")
//	err = http.Serve(listener, handler)
//
// A client dials the server's endpoint and names the service:
//
//	conn, err := fabricnet.Dial(ctx, endpoint, serverAddr, "api")
//
// Most libraries take a dial function, so that is all that they need; the
// examples show net/http. Streams keep to matching spaces of their own, and the
// endpoint stays free for messages.
//
// # Flow control
//
// Each stream has a window of its own. A Write does not need its reader while
// the stream's unread bytes stay within that, which is 256 KiB at first and grows
// to what the path needs. A stream that nobody reads holds up no other. A large
// Write that finds its reader waiting with a large buffer goes straight into that buffer.
//
// # Ending
//
// Read returns [io.EOF] only after the other end has called Close or CloseWrite.
// If its process dies, or either endpoint closes first, the stream ends with an
// error that wraps [fabric.ErrPeerLost], [fabric.ErrPeerClosed] or
// [fabric.ErrClosed].
//
// No kernel holds what was written, so close the endpoint before the process
// exits. That is what waits for the last bytes to arrive.
package fabricnet
