package fabrictest

import (
	"bytes"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A hangUpConn hangs up on the first write, which returns only once that has been noticed.
type hangUpConn struct {
	*io.PipeReader
	far     *io.PipeWriter
	noticed chan struct{}
}

func (c hangUpConn) Write(b []byte) (int, error) {
	err := c.far.Close()
	<-c.noticed
	return len(b), err
}

func TestAHangUpInAnswerToGoodbyeIsNoFailure(t *testing.T) {
	conn := hangUpConn{noticed: make(chan struct{})}
	conn.PipeReader, conn.far = io.Pipe()
	c := newControl(conn, time.Minute)
	go func() {
		defer close(conn.noticed)
		c.close(c.receive(nil, nil))
	}()
	c.leave()
	assert.ErrorIs(t, c.err(), errGoodbye)
}

// A readOnlyConn has a goodbye to read, and takes no writes.
type readOnlyConn struct{ io.ReadCloser }

func (readOnlyConn) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestAHeartbeatThatCrossesAGoodbyeIsNoFailure(t *testing.T) {
	c := newControl(readOnlyConn{io.NopCloser(bytes.NewReader([]byte{recordGoodbye, 0, 0, 0, 0}))}, time.Minute)
	c.send(recordHeartbeat, nil)
	c.close(c.receive(nil, nil))
	assert.ErrorIs(t, c.err(), errGoodbye)
}
