package job

import (
	"cmp"
	"slices"
)

// An extent is the addresses of a buffer.
type extent struct {
	start, end uintptr
	written    bool
}

// checkApart fails the call if a buffer that it writes overlaps any other.
func (c *call) checkApart(read, written [][]byte) {
	if !c.ok() {
		return
	}
	var few [4]extent // a member on its own may not use the shared list
	extents := few[:0]
	if count := len(read) + len(written); count > len(few) {
		c.extents = slices.Grow(c.extents, count)
		extents = c.extents
	}
	extents = appendExtents(appendExtents(extents, read, false), written, true)
	slices.SortFunc(extents, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	var anyEnd, writtenEnd uintptr
	for _, e := range extents {
		if e.start < writtenEnd || e.written && e.start < anyEnd {
			c.failArgument("a slice that receives overlaps another slice")
			return
		}
		anyEnd = max(anyEnd, e.end)
		if e.written {
			writtenEnd = e.end
		}
	}
}

func appendExtents(extents []extent, buffers [][]byte, written bool) []extent {
	for _, data := range buffers {
		if start := addressOf(data); len(data) > 0 {
			extents = append(extents, extent{start, start + uintptr(len(data)), written})
		}
	}
	return extents
}
