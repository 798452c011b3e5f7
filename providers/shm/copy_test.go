package shm

import (
	"bytes"
	"os"
	"os/exec"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
)

// These stop a direct copy at each of its delicate moments.

// A testCopy goes from a to b, in three chunks of which b has read the first.
type testCopy struct {
	a, b       *recorder
	src, dst   []byte
	sharedCopy *sharedCopy
}

func connectDirectly(t *testing.T) (a, b *recorder) {
	a, b = connectRecorders(t)
	if !b.conn.canPull {
		skipOutsideCI(t, "the kernel allows no direct copies")
	}
	return a, b
}

func skipOutsideCI(t *testing.T, reason string) {
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

func startCopy(t *testing.T) testCopy {
	a, b := connectDirectly(t)
	c := testCopy{a, b, bytes.Repeat([]byte{1}, 3*maxChunk), make([]byte, 3*maxChunk), &a.conn.out.copies[0]}
	key, _ := a.conn.Expose(c.src)
	b.conn.Read(c.dst, key, 1)
	b.conn.pull()
	require.Same(t, c.sharedCopy, a.conn.openCopy())
	return c
}

// claim does all that the sender would for the last chunk, up to its system call.
func (c testCopy) claim(t *testing.T) (write func()) {
	c.sharedCopy.remoteBase.Store(addressOf(c.dst[2*maxChunk:]))
	c.sharedCopy.remoteLen.Store(maxChunk)
	s := c.sharedCopy.load()
	claimed := s
	claimed.back, claimed.pushing = s.back-1, true
	require.True(t, c.sharedCopy.change(s, claimed))
	return func() { c.a.conn.process.write(c.sharedCopy, c.src[2*maxChunk:]) }
}

// expireStopCheck polls as if the sender had held its chunk for long.
func (c testCopy) expireStopCheck() {
	for range 4 {
		c.b.conn.reads[0].waitingSince = time.Now().Add(-stopCheckInterval)
		c.b.port.Poll(true)
	}
}

func (c testCopy) lastChunkIsUntouched() bool { return bytes.IndexByte(c.dst[2*maxChunk:], 1) < 0 }

func TestAReadOutlastsASenderThatMayBeWriting(t *testing.T) {
	for name, end := range map[string]func(*conn){"Recall": func(c *conn) { c.Recall(1) }, "Close": (*conn).Close} {
		c := startCopy(t)
		c.claim(t)
		end(c.b.conn)
		c.expireStopCheck()
		require.Zero(t, c.b.reads, name)

		for range 2 { // it must keep looking, as a sender that stops says nothing
			c.b.woken.Store(false)
			c.b.port.Arm()
			pollUntil(t, c.b.woken.Load)
		}
		c.a.conn.Close()
		pollUntil(t, func() bool { return c.b.reads == 1 }, c.b)
	}
}

func TestASenderThatWasStoppedWritesNothingWhenItResumes(t *testing.T) {
	c := startCopy(t)
	write := c.claim(t)
	stopped := exec.Command("sleep", "60")
	require.NoError(t, stopped.Start())
	t.Cleanup(func() {
		assert.NoError(t, stopped.Process.Kill())
		assert.Error(t, stopped.Wait())
	})
	require.NoError(t, stopped.Process.Signal(unix.SIGSTOP))
	c.b.conn.process.pid = stopped.Process.Pid

	c.b.conn.Recall(1)
	pollUntil(t, func() bool { return c.b.reads == 1 }, c.b)
	write()
	assert.True(t, c.lastChunkIsUntouched())
}

// In a new pid namespace with the old one's /proc, a pid names someone else there.
func TestNoCopyIsSharedWithASenderWhoseStateCannotBeSeen(t *testing.T) {
	const inside = "IN_PID_NAMESPACE"
	if os.Getenv(inside) != "" {
		_, b := connectDirectly(t)
		assert.False(t, b.conn.canShare)
		return
	}
	var output bytes.Buffer
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env, child.Stdout = append(os.Environ(), inside+"=1"), &output
	child.SysProcAttr = &unix.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWPID}
	if err := child.Start(); err != nil {
		skipOutsideCI(t, "this user may make no namespace: "+err.Error())
	}
	assert.NoError(t, child.Wait(), &output)
}

// The next program with the receiver's pid has the same buffer, but not the guard page.
func TestNothingIsWrittenToAProgramThatLacksTheGuardPage(t *testing.T) {
	c := startCopy(t)
	require.Equal(t, guardPage(), c.sharedCopy.guardBase.Load())
	c.sharedCopy.guardBase.Add(uint64(os.Getpagesize()))
	require.True(t, c.a.conn.push())
	assert.True(t, c.lastChunkIsUntouched())
	assert.Equal(t, 3, c.sharedCopy.load().back, "the chunk should be given back")
}

func TestASenderRefusesACopyBeyondItsBuffer(t *testing.T) {
	for name, spoil := range map[string]func(*sharedCopy){
		"start":  func(j *sharedCopy) { j.src.Add(4 * maxChunk) },
		"size":   func(j *sharedCopy) { j.size.Add(1) },
		"chunks": func(j *sharedCopy) { j.size.Store(maxChunk) },
	} {
		c := startCopy(t)
		spoil(c.sharedCopy)
		c.a.conn.push()
		assert.False(t, c.a.conn.canPush, name)
		assert.True(t, c.lastChunkIsUntouched(), name)
	}
}

func TestAReceiverRefusesACopyInAnImpossibleState(t *testing.T) {
	c := startCopy(t)
	s := c.sharedCopy.load()
	s.back++
	c.sharedCopy.state.Store(s.pack())
	c.b.conn.pull()
	assert.ErrorIs(t, c.b.down, provider.ErrCorrupt)
}

// pullOnce returns how a read of one chunk ends.
func (r *recorder) pullOnce(t *testing.T, dst []byte, key provider.Key) error {
	r.conn.Read(dst, key, 1)
	r.conn.pull()
	require.Equal(t, 1, r.reads)
	return r.readErr
}

func TestARevokedBufferIsNotRead(t *testing.T) {
	for name, revoke := range map[string]func(*conn, provider.Key){
		"Revoke": (*conn).Revoke, "Close": func(c *conn, _ provider.Key) { c.Close() },
	} {
		a, b := connectDirectly(t)
		key, _ := a.conn.Expose([]byte("secret"))
		revoke(a.conn, key)
		dst := []byte("theirs")
		assert.ErrorIs(t, b.pullOnce(t, dst, key), errRevoked, name)
		assert.Equal(t, "theirs", string(dst), name)
	}
}

func TestWhatWasReadDuringARevocationIsWiped(t *testing.T) {
	a, b := connectDirectly(t)
	key, _ := a.conn.Expose([]byte{1, 1, 1, 1})
	// The destination is the epoch itself, so that the copy is what changes it.
	dst := b.conn.segment.bytes[unsafe.Offsetof(control{}.epoch):][:4]
	assert.ErrorIs(t, b.pullOnce(t, dst, key), errRevoked)
	assert.Equal(t, make([]byte, 4), dst)
}

func TestAnotherProcessWithThePeersPidIsNotRead(t *testing.T) {
	a, b := connectDirectly(t)
	key, _ := a.conn.Expose([]byte("secret"))
	a.conn.out.cookie.Add(1)
	dst := make([]byte, 6)
	assert.ErrorIs(t, b.pullOnce(t, dst, key), errWrongProcess)
	assert.Equal(t, make([]byte, 6), dst)
}

func TestAShortCopyIsAnError(t *testing.T) {
	a, b := connectDirectly(t)
	page := os.Getpagesize()
	pages, err := unix.Mmap(-1, 0, 2*page, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	defer func() { assert.NoError(t, unix.Munmap(pages)) }()
	require.NoError(t, unix.Mprotect(pages[page:], unix.PROT_NONE))
	key, _ := a.conn.Expose(pages[page-8:][:16])
	assert.ErrorIs(t, b.pullOnce(t, make([]byte, 16), key), unix.EFAULT)
}
