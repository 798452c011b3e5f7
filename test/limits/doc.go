// Package limits takes an endpoint to each of its limits and far past it, in a process
// whose memory the kernel caps. It needs the lab tag, since it takes a gigabyte.
package limits
