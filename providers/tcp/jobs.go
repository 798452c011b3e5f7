package tcp

import (
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// minJob is the least of a lent body that is worth copying without the engine's lock.
const minJob = 16 << 10

// jobs are the system calls that move a connection's lent bodies, one each way at a time.
// Run uses only the job's own fields, its direction's sealing, and the descriptor, which stays open until Done.
type jobs struct {
	read  readJob
	write writeJob
}

func (c *conn) makeJobs() *jobs {
	if c.jobs == nil {
		c.jobs = &jobs{readJob{conn: c, lowWater: 1}, writeJob{conn: c}}
	}
	return c.jobs
}

type readJob struct {
	conn     *conn
	dst      parts // which Run spoils
	room     int   // in it
	after    [afterLent]byte
	lowWater int
	probed   bool // since it last ran
	sleepy   bool // the engine sleeps between polls, and does not spin

	n     int
	errno unix.Errno
}

// offloadRead starts a job that fills dst or, if that is empty, reads the next head. Even that can be
// slow, as the kernel may open the window and take in more meanwhile.
func (c *conn) offloadRead(dst parts) bool {
	j := &c.makeJobs().read
	switch {
	case c.offloader == nil:
	case len(dst) > 0:
		c.reading = c.offloader.OffloadLanding(j, c.head())
	case c.prefixLen < prefixSize:
		c.reading = c.offloader.Offload(j)
	}
	if c.reading {
		j.dst, j.room = append(j.dst[:0], dst...), dst.size()
		c.ignored, c.offloaded, j.probed, j.sleepy = 0, true, false, c.port.epoch < c.port.sleepyUntil
	}
	return c.reading
}

// Run reads on while more keeps coming. The end of the stream is found again by the next read.
func (j *readJob) Run() {
	j.n, j.errno = j.conn.recv(j.dst, j.after[:])
	for n, rest := j.n, j.dst; n > 0 && j.n < j.room; j.n += n {
		var errno unix.Errno
		rest = rest.after(n)
		n, errno = j.conn.recv(rest, j.after[:])
		if errno != 0 && errno != unix.EAGAIN {
			j.n, j.errno = 0, errno // the kernel tells of a reset only once
		}
	}
	missing := j.room - j.n
	if r := j.conn.opener; r != nil {
		missing -= r.Buffered()
	}
	if !j.sleepy {
		missing = 1
	}
	j.awaitBytes(missing)
}

// awaitBytes has the socket count as readable only once that many have come, which saves a
// wake-up for each packet. It asks for no more than the buffer surely has room for.
func (j *readJob) awaitBytes(n int) {
	if n > 1 {
		room, _ := unix.GetsockoptInt(j.conn.fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
		n = min(n, room/4)
	}
	n = max(n, 1)
	if n != j.lowWater {
		j.lowWater = n
		_ = unix.SetsockoptInt(j.conn.fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, n)
	}
}

// stopAwaitingBytes undoes awaitBytes if nothing was read between two probes. The bytes may have
// been cut out on the way, and only reading what follows can show that.
func (c *conn) stopAwaitingBytes() {
	if c.jobs == nil || c.reading {
		return
	}
	if j := &c.jobs.read; j.probed {
		j.awaitBytes(1)
	} else {
		j.probed = true
	}
}

func (j *readJob) Done() {
	c := j.conn
	c.reading = false
	clear(j.dst)
	if !c.down {
		c.received(j.n, j.errno, j.room, j.after[:])
		if !c.reading {
			c.watch()
		}
	}
	c.dropIfUnused()
}

type writeJob struct {
	conn      *conn
	pending   []byte
	lent      parts
	reclaimed bool        // not for Run
	followed  atomic.Bool // by another frame, so the kernel may hold back a last, short segment

	flags uintptr
	n     int
	errno unix.Errno
}

func (c *conn) offloadWrite() bool {
	if c.lent.size() < minJob || c.offloader == nil {
		return false
	}
	j := &c.makeJobs().write
	if c.offloader.OffloadLent(j, c.token) {
		c.writing, c.corked, c.ignored, j.pending, j.lent = true, false, 0, c.output[c.written:], c.lent
	}
	return c.writing
}

func (j *writeJob) Run() {
	j.flags = 0
	if j.followed.Swap(false) {
		j.flags = unix.MSG_MORE
	}
	j.n, j.errno = j.conn.send(j.pending, j.lent, j.flags)
}

func (j *writeJob) Done() {
	c, reclaimed := j.conn, j.reclaimed
	c.writing, j.pending, j.lent, j.reclaimed = false, nil, nil, false
	if !c.down {
		c.wrote(j.n, j.errno)
		c.corked = j.flags != 0
		if c.corked && !slices.Contains(c.port.corked, c) {
			c.port.corked = append(c.port.corked, c)
		}
		if reclaimed {
			c.Reclaim(c.token)
		}
		c.watch()
		c.unblock()
	}
	c.dropIfUnused()
}
