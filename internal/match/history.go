package match

import "slices"

// A History remembers the latest message that each pattern has taken. It tells whether
// an earlier message can return to the queue without breaking the order. The zero
// value is empty.
type History struct {
	latest map[Pattern]uint64 // an Order, by a pattern with its ignored bits clear
	masks  []uint64           // each Ignore among them
}

// Len counts the patterns.
func (h *History) Len() int { return len(h.latest) }

// Add records that a receive which ignores these bits has taken a message.
func (h *History) Add(message Envelope, order, ignore uint64) {
	if h.latest == nil {
		h.latest = make(map[Pattern]uint64)
	}
	if !slices.Contains(h.masks, ignore) {
		h.masks = append(h.masks, ignore)
	}
	key := masked(message, ignore)
	h.latest[key] = max(h.latest[key], order)
}

// Overtook reports whether a later message from the same source went to a receive
// that would have taken this one.
func (h *History) Overtook(message Envelope, order uint64) bool {
	for _, ignore := range h.masks {
		if h.latest[masked(message, ignore)] > order {
			return true
		}
	}
	return false
}

// Clear forgets everything, and keeps the memory.
func (h *History) Clear() {
	if len(h.masks) > 0 {
		clear(h.latest)
		h.masks = h.masks[:0]
	}
}

func masked(e Envelope, ignore uint64) Pattern {
	e.Tag &^= ignore
	return Pattern{e, ignore}
}
