package bulk

import "slices"

// ranges records which bytes of a transfer have arrived, in whatever order,
// pieces and repeats. The zero value has none.
type ranges struct {
	spans []interval // ascending, and never touching
}

type interval struct{ start, end int }

// Add records the bytes from start up to end.
func (r *ranges) Add(start, end int) {
	if start >= end {
		return
	}
	first, _ := slices.BinarySearchFunc(r.spans, start, func(s interval, start int) int { return s.end - start })
	last := first
	for ; last < len(r.spans) && r.spans[last].start <= end; last++ {
		start, end = min(start, r.spans[last].start), max(end, r.spans[last].end)
	}
	r.spans = slices.Replace(r.spans, first, last, interval{start, end})
}

// Prefix counts the bytes before the first that is missing.
func (r *ranges) Prefix() int {
	if len(r.spans) == 0 || r.spans[0].start > 0 {
		return 0
	}
	return r.spans[0].end
}

// Len counts the separate runs of bytes.
func (r *ranges) Len() int { return len(r.spans) }

// Reset forgets every byte, and keeps the memory unless it has grown unusually.
func (r *ranges) Reset() {
	const maxKept = 256
	r.spans = r.spans[:0]
	if cap(r.spans) > maxKept {
		r.spans = nil
	}
}
