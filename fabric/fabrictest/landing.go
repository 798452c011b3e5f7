package fabrictest

import "bytes"

// A landing is the buffer of a lent frame that is arriving.
type landing struct{ body []byte }

// landings are those of one Conn.
type landings[K comparable] map[K]*landing

func (all landings[K]) of(frame K, size int) *landing {
	if all[frame] == nil {
		all[frame] = &landing{make([]byte, size)}
	}
	return all[frame]
}

// take returns the body of a frame that has landed, if any of it was wanted.
func (all landings[K]) take(frame K) (body []byte) {
	if l := all[frame]; l != nil {
		body = l.body
	}
	delete(all, frame)
	return body
}

// A landingTracker tracks the buffer that Landing last returned, while the Port may use it.
type landingTracker struct{ latest *landing }

func (l *landingTracker) land(frame *landing, offset int) []byte {
	l.latest = frame
	return frame.body[offset:]
}

// expireLanding moves the body elsewhere, so that bytes are missed if the provider
// writes them to a buffer that is no longer valid.
func (l *landingTracker) expireLanding() {
	if l.latest != nil {
		l.latest.body, l.latest = bytes.Clone(l.latest.body), nil
	}
}
