package fabrictest

import "github.com/weft-fabric/weft/fabric/provider"

var lendRules = []rule{
	{"lend/lands", "A lent frame of up to MaxLent lands whole, where the latest Landing said.", eachWay(checkLands)},
	{"lend/discard", "A nil Landing discards that body, and disturbs no other frame.", onConn(checkLandingDiscard)},
	{"lend/reclaim", "After Reclaim, the Conn reads no body with that token, and still delivers it.", eachWay(checkReclaim)},
	{"lend/close", "After Close, the Conn reads no lent body.", onConn(checkLendClose)},
}

var (
	connLend    = remote(func(h sinkHandle, size int, token uint64) bool { return h.local().tryLend(size, token) })
	connReclaim = remote(func(h sinkHandle, token uint64) {
		h.local().conn.(provider.Lender).Reclaim(token)
		h.local().endLoan(token)
	})
)

// maxLent is the largest frame that the rules lend. It skips the rule if there is none.
func (c *conn) maxLent() int {
	limit := c.port.traits.MaxLent
	if limit == 0 {
		c.t.skipf("MaxLent is zero")
	}
	c.t.require(c.state().Lender, "MaxLent is %d, but the Conn is not a Lender", limit)
	return min(limit, maxPayload)
}

// lendAll lends frames of these sizes, with a small plain frame after each.
func (c *conn) lendAll(to *conn, sizes []int) {
	for _, size := range sizes {
		if size > 0 { // the engine has no reason to lend nothing
			c.sendOrWait(func() bool { return connLend(c.sinkHandle, size, 1) }, c.port, to.port)
			c.send([]int{50}, c.port, to.port)
		}
	}
	c.transfer(to)
}

// fillWithLoans lends under two tokens until the Conn refuses.
func (c *conn) fillWithLoans() {
	size := min(c.maxLent(), 200_001)
	for lent := 0; connLend(c.sinkHandle, size, uint64(1+lent/2%2)); lent++ {
		c.t.require(lent*size < 128<<20, "Lend took 128 MiB for a peer that reads nothing")
		c.flush()
	}
	c.flush()
}

func checkLands(t *testCase, from, to *conn) {
	from.lendAll(to, edgeSizes(from.maxLent()))
	t.pollBriefly(from.port, to.port)
}

// discardSome lets a third of the lent frames land, discards a third, and discards a third part-way.
var discardSome = remote(func(h sinkHandle) {
	asked := map[int]int{}
	h.local().discards = func(number int) bool {
		asked[number]++
		return number%3 == 1 || number%3 == 2 && asked[number] > 1
	}
})

func checkLandingDiscard(_ *testCase, from, to *conn) {
	discardSome(to.sinkHandle)
	from.lendAll(to, edgeSizes(min(from.maxLent(), 1<<20)))
}

func checkReclaim(_ *testCase, from, to *conn) {
	from.fillWithLoans()
	connReclaim(from.sinkHandle, 1)
	connReclaim(from.sinkHandle, 1)
	connReclaim(from.sinkHandle, 99) // never lent
	to.port.poll()
	from.port.poll()
	connReclaim(from.sinkHandle, 2)
	from.deliver(to)
}

func checkLendClose(_ *testCase, from, to *conn) {
	from.fillWithLoans()
	from.close() // which scribbles on the loans
	to.awaitDown(from.port, to.port)
}
