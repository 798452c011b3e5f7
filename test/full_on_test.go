//go:build lab

package test

// inFull gives the long waits and counts their whole length, which only the lab
// has time for.
const inFull = true
