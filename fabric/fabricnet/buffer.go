package fabricnet

import (
	"github.com/weft-fabric/weft/internal/container/block"
	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// A buffer holds bytes that have arrived and are not yet read, in the blocks that they came
// in. An idle stream has none.
type buffer struct {
	blocks fifo.Queue[*block.Block]
	start  int // within the first
	len    int
}

// add takes over a block. It copies one that fits in the last, so that short messages take little room.
func (b *buffer) add(data *block.Block) {
	b.len += len(data.Bytes)
	if n := b.blocks.Len(); n > 0 {
		if last := *b.blocks.At(n - 1); len(data.Bytes) <= cap(last.Bytes)-len(last.Bytes) {
			last.Bytes = append(last.Bytes, data.Bytes...)
			data.Free()
			return
		}
	}
	b.blocks.Push(data)
}

// read stops where p faults, and keeps the bytes that it could not copy.
func (b *buffer) read(p []byte) (total int) {
	for b.len > 0 && total < len(p) {
		rest := (*b.blocks.At(0)).Bytes[b.start:]
		n := min(len(p)-total, len(rest))
		memory.Await(p[total:total+n], true)
		copied := memory.Copy(p[total:], rest[:n])
		if !copied {
			break
		}
		total, b.start, b.len = total+n, b.start+n, b.len-n
		if n == len(rest) {
			b.blocks.Pop().Free()
			b.start = 0
		}
	}
	return total
}
