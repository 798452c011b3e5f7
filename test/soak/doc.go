// Package soak runs many ranks on several lab hosts for a long time, while their
// rails and processes fail. It needs root, iproute2 and nftables.
//
//	sudo go test -tags soak -v -timeout 0 ./test/soak -duration 30m -seed 1
//
// Every pair of ranks holds a conversation of every kind of operation, and checks
// each byte. Between faults, a rank plays a scenario with a short-lived client, while
// one link is faulty: -scenario picks one of those in scenarios_test.go.
//
// The soak fails if survivors lose anything, if an operation hangs or outlasts its
// deadline, if Close misreports what arrived, if too few faults take effect, or if what
// a rank holds grows. A seed repeats the faults and the messages, but not their timing.
package soak
