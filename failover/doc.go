// Package failover makes one exactly-once, ordered stream out of connections that come
// and go. It knows nothing of tags, requests or regions. Programs use it through package
// fabric, and what it exports may change in any release.
//
// A [Stream] numbers frames, keeps them until they are acknowledged, resends them and
// drops repeats (stream.go). A resend is decided in resend.go.
//
// [Paths] is a peer's connections. It chooses those that carry traffic (paths.go), makes
// more (connector.go), suspects one early, since that is cheap to undo, and gives up on
// the peer late, since that is final (monitor.go and lost.go).
//
// A path is a local device paired with one of the peer's. A [Conn] is one connection on it.
// One that has much bulk data to carry gets more connections for that, called flows (flows.go).
//
// Nothing here takes a lock, and time comes from a [schedule.Task].
package failover
