package engine

import (
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/match"
	"github.com/weft-fabric/weft/internal/sys/cpu"
	"github.com/weft-fabric/weft/internal/wire"
)

// onBundle takes in a Bundle, whose messages each have a sequence number.
func (c *conn) onBundle(h *wire.Header, body []byte) error {
	stream := &c.peer.stream
	if !stream.ExpectsRun(&c.Conn, h.Seq) {
		return errs.Violation("it sent a bundle out of sequence")
	}
	count, err := c.onBundled(h, body)
	stream.Step(count)
	if err == nil {
		c.Counts.BytesReceived += uint64(len(body) - count*wire.BundledSize)
		stream.Acknowledge()
	}
	return err
}

// onBundled takes in the messages of either kind of bundle, and counts them.
func (c *conn) onBundled(h *wire.Header, body []byte) (count int, err error) {
	for len(body) > 0 && err == nil {
		rest, n := c.unbundle(h.A, h.B, body)
		if n == 0 {
			tag, payload, ok := wire.FirstBundled(body)
			if !ok {
				return count, errs.Violation("it sent a malformed bundle")
			}
			rest, n, err = body[wire.BundledSize+len(payload):], 1, c.peer.in.onMessage(h.A, tag, h.B, payload)
		}
		body, count = rest, count+n
		c.Counts.MessagesReceived += uint64(n)
	}
	return count, err
}

// unbundle delivers messages for as long as each is for the oldest receive and needs
// only a copy. It returns the rest, and how many it delivered.
func (c *conn) unbundle(space, data uint64, body []byte) ([]byte, int) {
	p, rest := c.peer, body
	if !p.in.canSkipChecks(credit.CostOfSmall(maxBundled, len(body))) {
		return body, 0
	}
	count, rebate := 0, 0
	for receives := &c.e.matcher.receives; len(rest) >= wire.BundledSize && count < maxBundled; count++ {
		tag, size := wire.Bundled((*[wire.BundledSize]byte)(rest))
		entry, end, envelope := receives.Front(), wire.BundledSize+size, match.Envelope{Space: space, Tag: tag, Source: p.session.Ours}
		if end > len(rest) || entry == nil || !entry.Matches(envelope) || !receives.Unclaimed(envelope) {
			break
		}
		o := entry.Value
		if !o.canFill(size) {
			break
		}
		receives.PopFront()
		payload := rest[wire.BundledSize:end:end]
		rest = rest[end:]
		dst := o.fill(p, tag, size)
		o.status.Data = data
		if !cpu.CopyWords(dst, payload) {
			copy(dst, payload)
			rebate += credit.Rebate(size)
		}
		if o.queued {
			o.queue.push(o)
		}
	}
	size := len(body) - len(rest) - count*wire.BundledSize
	p.in.credit.Arrive(credit.CostOfSmall(count, size) - rebate)
	return rest, count
}
