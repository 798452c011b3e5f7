package engine

const (
	// A burst is this many posts to one peer between two passes.
	minBurst = 16

	// After this many bursts in a row, another is expected.
	steadyBursts = 4
)

// A burstDetector tells whether a first post should wait for those that will follow it. Sent alone, it
// costs a system call, which is a fifth of the time of 64 small messages on tcp. A wrong guess holds
// one message until the next pass, as any second post is held.
type burstDetector struct{ posts, bursts int }

// hold counts a post, and reports whether to hold it back.
func (d *burstDetector) hold(first bool) bool {
	if !first {
		d.posts++
		return true
	}
	d.bursts++
	if d.posts < minBurst {
		d.bursts = 0
	}
	d.posts = 1
	return d.bursts >= steadyBursts
}
