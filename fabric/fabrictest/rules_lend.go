package fabrictest

import "github.com/weft-fabric/weft/fabric/provider"

var lendRules = []rule{
	{"lend/lands", "A lent frame of up to MaxLent lands whole, where the latest Landing said.", checkLands},
	{"lend/discard", "A nil Landing discards that body, and disturbs no other frame.", checkLandingDiscard},
	{"lend/reclaim", "After Reclaim, the Conn reads no body with that token, and still delivers it.", checkReclaim},
	{"lend/close", "After Close, the Conn reads no lent body.", checkLendClose},
}

// A borrower is an end whose Conn lends.
type borrower struct {
	*end
	provider.Lender
	limit int
	loans map[uint64][][]byte
}

func (e *end) borrower() *borrower {
	t, limit := e.station.t, e.station.traits.MaxLent
	if limit == 0 {
		t.skipf("MaxLent is zero")
	}
	lender, ok := ability[provider.Lender](e.conn)
	t.require(ok, "MaxLent is %d, but the Conn is not a Lender", limit)
	return &borrower{e, lender, min(limit, maxPayload), map[uint64][][]byte{}}
}

// lend tries to lend the next frame. The head is reused at once, as it may be.
func (b *borrower) lend(size int, token uint64) bool {
	s := b.nextStamp(size)
	head, body := s.head(), payload(s.id(), size)
	taken := b.Lend(head, body, token)
	scribble(head[:])
	if taken {
		b.loans[token] = append(b.loans[token], body)
	} else {
		scribble(body)
	}
	return b.count(taken)
}

// lendAll lends frames of these sizes, with a small plain frame after each.
func (b *borrower) lendAll(to *end, sizes []int) {
	for _, size := range sizes {
		if size > 0 { // the engine has no reason to lend nothing
			b.insist(func() bool { return b.lend(size, 1) }, b.station, to.station)
			b.insist(func() bool { return b.offer(50) }, b.station, to.station)
		}
	}
	b.transfer(to)
}

// fillWithLoans lends under two tokens until the Conn refuses.
func (b *borrower) fillWithLoans() {
	size := min(b.limit, 200_001)
	for taken := 0; b.lend(size, uint64(1+b.sent/2%2)); taken += size {
		b.station.t.require(taken < 128<<20, "Lend took 128 MiB for a peer that reads nothing")
		b.conn.Flush()
	}
	b.conn.Flush()
}

func (b *borrower) reuse(token uint64) {
	for _, body := range b.loans[token] {
		scribble(body)
	}
	delete(b.loans, token)
}

func checkLands(t *trial) {
	t.eachWay(func(t *trial, from, to *end) {
		b := from.borrower()
		b.lendAll(to, edgeSizes(b.limit))
		t.linger(from.station, to.station)
	})
}

func checkLandingDiscard(t *trial) {
	from, to := t.connection()
	b := from.borrower()
	// A third land, a third are discarded, and a third are discarded part-way.
	asked := map[int]int{}
	to.discards = func(number int) bool {
		asked[number]++
		return number%3 == 1 || number%3 == 2 && asked[number] > 1
	}
	b.lendAll(to, edgeSizes(min(b.limit, 1<<20)))
}

func checkReclaim(t *trial) {
	t.eachWay(func(_ *trial, from, to *end) {
		b := from.borrower()
		b.fillWithLoans()
		b.Reclaim(1)
		b.reuse(1)
		b.Reclaim(1)
		b.Reclaim(99) // never lent
		to.station.poll(true)
		from.station.poll(true)
		b.Reclaim(2)
		b.reuse(2)
		b.deliver(to)
	})
}

func checkLendClose(t *trial) {
	from, to := t.connection()
	b := from.borrower()
	b.fillWithLoans()
	b.close()
	b.reuse(1)
	b.reuse(2)
	to.awaitDown(from.station, to.station)
}
