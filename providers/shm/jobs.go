package shm

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// The system calls of direct copies are jobs, one each way at a time for a connection. The
// shared memory stays mapped until both have ended.

func (c *conn) run(job provider.Job) {
	if offloader, ok := c.sink.(provider.Offloader); !ok || !offloader.Offload(job) {
		job.Run()
		job.Done()
	}
}

// A readJob reads one chunk from the peer.
type readJob struct {
	conn  *conn
	read  *read // nil unless it is under way
	small read  // what read points to, if that is not in the ring

	dst     []byte
	from    uint64
	epoch   uint32
	mayWait bool
	err     error
}

func (c *conn) readChunk(r *read, dst []byte, offset uint64) {
	j := &c.job
	j.conn, j.read, j.dst, j.from, j.epoch, j.err = c, r, dst, r.key.Addr+offset, uint32(r.key.ID>>32), nil
	j.mayWait = r.key.ID&mayWaitBit != 0 || !memory.Safe(dst)
	if !c.canPull {
		j.err = errCannotPull
	}
	c.run(j)
}

func (j *readJob) Run() {
	epoch := &j.conn.in.epoch
	if j.err == nil && epoch.Load() != j.epoch {
		j.err = errRevoked
	}
	if j.err != nil {
		return
	}
	j.err = j.conn.process.read(j.dst, j.from, j.mayWait)
	// An addition, as a load could be satisfied before the copy's own loads.
	if epoch.Add(0) != j.epoch {
		j.err = errRevoked
	}
	if j.err != nil {
		memory.Try(func() { clear(j.dst) }) // it may be what the sender put in its buffer afterwards
	}
}

func (j *readJob) Done() {
	c, r := j.conn, j.read
	j.read, j.dst = nil, nil
	if errors.Is(j.err, unix.EPERM) || errors.Is(j.err, unix.ENOSYS) {
		c.cannotPull(j.err)
	}
	if r == &j.small {
		r.dst = nil
		c.sink.CopyDone(r.token, j.err)
	} else if j.err != nil {
		r.err = j.err
	}
	c.port.activate(c)
}

// A writeJob writes one chunk to the peer. It claims the chunk only when it runs, so that
// the peer never waits for a job that is queued.
type writeJob struct {
	conn  *conn
	copy  *sharedCopy // nil unless it is under way
	state copyState
	dst   uint64
	errno unix.Errno

	mu  sync.Mutex // guards src, and is held while that is read
	src []byte
}

func (w *writeJob) Run() {
	w.mu.Lock()
	defer w.mu.Unlock()
	j, claimed := w.copy, w.state
	if w.src == nil {
		return
	}
	// The iovec is filled before the claim. A receiver that closes the copy and then
	// empties the iovec thus either precedes the claim, or overwrites these stores.
	j.remoteBase.Store(w.dst)
	j.remoteLen.Store(uint64(len(w.src)))
	claimed.back, claimed.pushing = claimed.back-1, true
	if won := j.change(w.state, claimed); won {
		var n int
		n, w.errno = w.conn.process.write(j, w.src)
		j.finishChunk(claimed.serial, w.errno == 0 && n == len(w.src))
	}
	w.src = nil
}

// revoke returns once the job can no longer read its buffer.
func (w *writeJob) revoke() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.src = nil
}

func (w *writeJob) Done() {
	c := w.conn
	w.copy = nil
	if w.errno != 0 && w.errno != unix.EFAULT { // bad memory spoils only this copy
		c.canPush = false
	}
	c.ringDoorbell()
	c.port.activate(c)
}
