package fabrictest

import "github.com/weft-fabric/weft/fabric/provider"

var lendRules = []rule{
	{"lend/lands", "A lent frame of up to MaxLent lands whole, where the latest Landing said.", checkLands},
	{"lend/discard", "A nil Landing discards that body, and disturbs no other frame.", checkLandingDiscard},
	{"lend/reclaim", "After Reclaim, the Conn reads no body with that token, and still delivers it.", checkReclaim},
	{"lend/close", "After Close, the Conn reads no lent body.", checkLendClose},
}

// loans are the bodies that a Conn has borrowed, by token.
type loans map[uint64][][]byte

// lend tries to lend a frame. It scribbles on the head at once, and on a refused body.
func (l loans) lend(to provider.Lender, head *provider.Head, body []byte, token uint64) bool {
	taken := to.Lend(head, body, token)
	scribble(head[:])
	if taken {
		l[token] = append(l[token], body)
	} else {
		scribble(body)
	}
	return taken
}

func (l loans) reuse(token uint64) {
	for _, body := range l[token] {
		scribble(body)
	}
	delete(l, token)
}

// A lendingConn is a testConn whose Conn is a Lender.
type lendingConn struct {
	*testConn
	provider.Lender
	limit int
	loans loans
}

func (e *testConn) lendingConn() *lendingConn {
	t, limit := e.port.t, e.port.traits.MaxLent
	if limit == 0 {
		t.skipf("MaxLent is zero")
	}
	t.require(featuresOf(e.conn).Lender, "MaxLent is %d, but the Conn is not a Lender", limit)
	return &lendingConn{e, e.conn.(provider.Lender), min(limit, maxPayload), loans{}}
}

// lend tries to lend the next frame.
func (b *lendingConn) lend(size int, token uint64) bool {
	s := b.nextStamp(size)
	return b.count(b.loans.lend(b.Lender, s.head(), payload(s.id(), size), token))
}

// lendAll lends frames of these sizes, with a small plain frame after each.
func (b *lendingConn) lendAll(to *testConn, sizes []int) {
	for _, size := range sizes {
		if size > 0 { // the engine has no reason to lend nothing
			b.sendOrWait(func() bool { return b.lend(size, 1) }, b.port, to.port)
			b.sendOrWait(func() bool { return b.trySend(50) }, b.port, to.port)
		}
	}
	b.transfer(to)
}

// fillWithLoans lends under two tokens until the Conn refuses.
func (b *lendingConn) fillWithLoans() {
	size := min(b.limit, 200_001)
	for taken := 0; b.lend(size, uint64(1+b.sent/2%2)); taken += size {
		b.port.t.require(taken < 128<<20, "Lend took 128 MiB for a peer that reads nothing")
		b.conn.Flush()
	}
	b.conn.Flush()
}

func checkLands(t *testCase) {
	t.eachWay(func(t *testCase, from, to *testConn) {
		b := from.lendingConn()
		b.lendAll(to, edgeSizes(b.limit))
		t.pollBriefly(from.port, to.port)
	})
}

func checkLandingDiscard(t *testCase) {
	from, to := t.connection()
	b := from.lendingConn()
	// A third land, a third are discarded, and a third are discarded part-way.
	asked := map[int]int{}
	to.discards = func(number int) bool {
		asked[number]++
		return number%3 == 1 || number%3 == 2 && asked[number] > 1
	}
	b.lendAll(to, edgeSizes(min(b.limit, 1<<20)))
}

func checkReclaim(t *testCase) {
	t.eachWay(func(_ *testCase, from, to *testConn) {
		b := from.lendingConn()
		b.fillWithLoans()
		b.Reclaim(1)
		b.loans.reuse(1)
		b.Reclaim(1)
		b.Reclaim(99) // never lent
		to.port.poll(true)
		from.port.poll(true)
		b.Reclaim(2)
		b.loans.reuse(2)
		b.deliver(to)
	})
}

func checkLendClose(t *testCase) {
	from, to := t.connection()
	b := from.lendingConn()
	b.fillWithLoans()
	b.close()
	b.loans.reuse(1)
	b.loans.reuse(2)
	to.awaitDown(from.port, to.port)
}
