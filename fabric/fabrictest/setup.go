package fabrictest

// These functions make a rule's check from one that takes what it works on. Of two
// ports, connections or endpoints, the first is in the near process.

func onPorts(check func(t *testCase, near, far *port)) func(*testCase) {
	return func(t *testCase) { check(t, t.near().openPort(), t.far().openPort()) }
}

func onConn(check func(t *testCase, dialled, accepted *conn)) func(*testCase) {
	return func(t *testCase) {
		dialled, accepted := t.connection()
		check(t, dialled, accepted)
	}
}

func onPair(check func(t *testCase, near, far *endpoint), settings ...setting) func(*testCase) {
	return func(t *testCase) {
		near, far := t.pair(settings...)
		check(t, near, far)
	}
}

// eachWay runs check on two new connections: from the dialled end to the accepted
// one, and the reverse.
func eachWay(check func(t *testCase, from, to *conn)) func(*testCase) {
	return func(t *testCase) {
		t.subtest("from the dialled end", onConn(check))
		t.subtest("from the accepted end", onConn(func(t *testCase, dialled, accepted *conn) { check(t, accepted, dialled) }))
	}
}

// eachLease runs check on a new region, on one that has been read before, and on one
// that has been written, if that makes a difference.
func eachLease(size int, check func(*testCase, *testRegion)) func(*testCase) {
	return func(t *testCase) {
		t.subtest("first access", func(t *testCase) { check(t, t.openRegion(size)) })
		t.subtest("after a read", func(t *testCase) { check(t, t.openRegion(size).lease()) })
		if t.writesDirectly() {
			t.subtest("after a write", func(t *testCase) { check(t, t.openRegion(size).leaseWriting()) })
		}
	}
}

// A copyCheck interrupts the direct read or write that has this token.
type copyCheck func(t *testCase, x *exposure, token uint64)

func duringRead(check copyCheck) func(*testCase) {
	return duringCopy((*testCase).readable, (*exposure).read, check)
}

func duringWrite(check copyCheck) func(*testCase) {
	return duringCopy((*testCase).writable, (*exposure).write, check)
}

// duringCopy runs check at several points in a copy, each on a new connection.
func duringCopy(expose func(*testCase) *exposure, start func(*exposure, int) uint64, check copyCheck) func(*testCase) {
	return func(t *testCase) {
		for _, polls := range []int{0, 1, 3} {
			t.subtest("", func(t *testCase) {
				x := expose(t)
				token := start(x, exposedSize)
				for range polls { // it gets some way, with the owner's help if that gives any
					x.user.port.poll()
					x.owner.port.poll()
				}
				check(t, x, token)
			})
		}
	}
}
