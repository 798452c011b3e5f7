// Package test checks Weft between real processes.
//
// The tests with no build tag need only Go, and stay on loopback. Those tagged
// lab need root: they break real links between hosts made of network namespaces.
// Package internal/testutil/lab is the harness for both, and README.md lists the faults.
package test
