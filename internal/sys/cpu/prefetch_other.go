//go:build !amd64

package cpu

// PrefetchToWrite does nothing here, where its worth has not been measured.
func PrefetchToWrite(*byte, int) {}
