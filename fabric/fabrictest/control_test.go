package fabrictest

import (
	"bytes"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A hastyConn hangs up on the first write, which returns only once that has been noticed.
type hastyConn struct {
	*io.PipeReader
	far     *io.PipeWriter
	noticed chan struct{}
}

func (c hastyConn) Write(b []byte) (int, error) {
	err := c.far.Close()
	<-c.noticed
	return len(b), err
}

func TestAHangUpInAnswerToGoodbyeIsNoFailure(t *testing.T) {
	conn := hastyConn{noticed: make(chan struct{})}
	conn.PipeReader, conn.far = io.Pipe()
	c := newControl(conn, time.Minute)
	go func() {
		defer close(conn.noticed)
		c.listen()
	}()
	c.leave()
	assert.ErrorIs(t, c.err(), errGoodbye)
}

// A departedConn has a goodbye to read, and takes no writes.
type departedConn struct{ io.ReadCloser }

func (departedConn) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestABeatThatCrossesAGoodbyeIsNoFailure(t *testing.T) {
	c := newControl(departedConn{io.NopCloser(bytes.NewReader([]byte{markGoodbye}))}, time.Minute)
	c.send(markBeat)
	c.listen()
	assert.ErrorIs(t, c.err(), errGoodbye)
}
