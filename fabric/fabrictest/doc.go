// Package fabrictest tests providers, and programs that must outlive a bad
// network.
//
// [Run] checks a provider against every rule of package provider, and then
// against the promises of package fabric:
//
//	func TestConformance(t *testing.T) {
//		fabrictest.Run(t, myProvider{})
//	}
//
// [Check] does the same with no test binary. [NewMemory] makes a provider that
// needs no device, and its source is the model for a new one. [NewFaulty] wraps
// a provider so that its rails can be reset, silenced and taken down.
package fabrictest
