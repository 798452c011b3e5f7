// Package soak runs many ranks on several lab hosts for a long time, while their
// rails and processes fail. It needs root, and scripts/soak installs the rest.
//
//	sudo make soak SOAKFLAGS='-duration 30m -seed 1'
//
// Every pair of ranks holds a conversation of every kind of operation, and checks
// each byte. Between faults, a rank plays a scenario with a short-lived client, while
// one link is faulty: -scenario picks one of those in scenarios_test.go. An MPI job runs
// on the same hosts throughout.
//
// The soak fails if survivors lose anything, if an operation hangs or outlasts its
// deadline, if Close misreports what arrived, if too few faults take effect, or if what
// a rank holds grows. It also fails if a path between hosts is not sealed, if no path
// opens flows, or if the MPI job stalls or does not end cleanly.
//
// A seed repeats the faults and the messages, but not their timing.
package soak
