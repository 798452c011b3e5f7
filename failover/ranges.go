package failover

import "slices"

// Ranges records which bytes of a transfer have arrived, in whatever order,
// pieces and repeats. The zero value has none.
type Ranges struct {
	spans []span // ascending, and never touching
}

type span struct{ start, end int }

// Add records the bytes from start up to end.
func (r *Ranges) Add(start, end int) {
	if start >= end {
		return
	}
	first, _ := slices.BinarySearchFunc(r.spans, start, func(s span, start int) int { return s.end - start })
	last := first
	for ; last < len(r.spans) && r.spans[last].start <= end; last++ {
		start, end = min(start, r.spans[last].start), max(end, r.spans[last].end)
	}
	r.spans = slices.Replace(r.spans, first, last, span{start, end})
}

// Prefix counts the bytes before the first that is missing.
func (r *Ranges) Prefix() int {
	if len(r.spans) == 0 || r.spans[0].start > 0 {
		return 0
	}
	return r.spans[0].end
}

// Pieces counts the separate runs of bytes.
func (r *Ranges) Pieces() int { return len(r.spans) }

// Reset forgets every byte, and keeps the memory.
func (r *Ranges) Reset() { r.spans = r.spans[:0] }
