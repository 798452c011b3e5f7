// Package engine joins the parts of Weft's protocol. It owns the lock, the clock, who
// polls, requests, matching, credit and small messages. docs/architecture.md has the rest.
//
// One mutex guards an endpoint and all its parts. Exported methods that a program reaches
// take it, and everything else assumes it unless it says otherwise.
//
// A small message goes one way:
//
//	sender.sendEager      sender.go    spends credit
//	Stream.TrySend        failover     numbers the frame, and hands it to the provider
//	Endpoint.progress     progress.go  polls the provider on the other side
//	conn.onFrame          conn.go      takes the acknowledgement that rides on it
//	Stream.Arrive         failover     puts it in order, and drops a repeat
//	receiver.onMessage    receiver.go  gives it to a receive, or keeps it for one
//
// shortcut.go and bundle.go skip some of those calls in the usual case.
//
// A large message sends only an announcement that way (announce.go). The receive that
// matches it (fetch.go) then has package bulk bring the bytes.
package engine
