// Package jobs tests groups between real processes, which can be killed. Each rank is
// the test binary, playing the part that its first argument names.
package jobs
