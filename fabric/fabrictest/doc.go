// Package fabrictest tests providers, and programs that must outlive a bad
// network.
//
// [Run] checks a provider against every rule of package provider, and then
// against the promises of package fabric:
//
//	func TestConformance(t *testing.T) {
//		fabrictest.Run(t, myProvider{}, fabrictest.BetweenProcesses())
//	}
//
// With that option the two ends of each rule are in different processes. Without
// it they share this one. [Between] and [Serve] put them on different hosts, and
// [Check] runs the suite with no test binary.
//
// [NewMemory] makes a provider that needs no device, and its source is the model
// for a new one. [NewFaulty] wraps a provider so that its rails can be reset,
// silenced and taken down.
package fabrictest
