package cpu

// PrefetchToWrite starts to take the cache lines of the n bytes at p away from other
// cores. It does not wait, and cannot fault.
//
//go:noescape
func PrefetchToWrite(p *byte, n int)
