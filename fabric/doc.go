// Package fabric sends tagged messages between processes, over shared memory on
// one node and over every NIC between nodes.
//
// [Open] an [Endpoint], hand its [Addr] to another process by any private means,
// and [Endpoint.Connect] from there. A [Peer] then sends and receives:
//
//	peer, err := ep.Connect(ctx, addr)
//	err = peer.Send(ctx, tag, data)
//	status, err := peer.Recv(ctx, tag, buf)
//
// Each blocking call has a posted form that returns a [Request] at once, and a
// [Queue] waits for many requests together. A [Match] receives from any peer or
// with any tag. A [Space] keeps a library's messages apart from the program's.
//
// # Promises
//
// A message arrives once and whole, and the messages from one peer match
// receives in the order sent, whichever paths fail on the way. A buffer belongs
// to its operation until that ends, in success, error or cancellation, and
// nothing touches it later. A peer's end ends its operations, after what had
// arrived is read. [Endpoint.Close] delivers what was sent, or says that it
// could not. Every type is safe for any number of goroutines.
package fabric
