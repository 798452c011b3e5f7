package fabricnet

import (
	"sync"

	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

type page [maxData]byte

var pages = sync.Pool{New: func() any { return new(page) }}

// A buffer holds bytes that have arrived and are not yet read. It borrows its
// pages, so an idle stream has none.
type buffer struct {
	pages fifo.Queue[*page]
	start int // within the first page
	len   int
}

func (b *buffer) write(data []byte) {
	for len(data) > 0 {
		end := b.start + b.len
		if end == b.pages.Len()*maxData {
			b.pages.Push(pages.Get().(*page))
		}
		n := copy((*b.pages.At(end / maxData))[end%maxData:], data)
		data, b.len = data[n:], b.len+n
	}
}

// read stops where p faults, and keeps the bytes that it could not copy.
func (b *buffer) read(p []byte) (total int) {
	for b.len > 0 && total < len(p) {
		n := min(len(p)-total, maxData-b.start, b.len)
		copied := memory.Copy(p[total:], (*b.pages.At(0))[b.start:b.start+n])
		if !copied {
			break
		}
		total, b.start, b.len = total+n, b.start+n, b.len-n
		if b.start == maxData || b.len == 0 {
			pages.Put(b.pages.Pop())
			b.start = 0
		}
	}
	return total
}
