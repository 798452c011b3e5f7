package fabrictest

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"sync"
	"sync/atomic"
	"time"
)

// A control is the connection between the two processes. It carries a net/rpc stream
// in each direction, since either may call the other, and heartbeats.
type control struct {
	client *rpc.Client

	ctx  context.Context // ends with the connection, and its cause says why
	fail context.CancelCauseFunc

	conn          io.ReadWriteCloser
	missed, limit atomic.Int64 // heartbeats, since anything was received
	leaving       atomic.Bool

	mu  sync.Mutex // guards out
	out []byte
}

// A record is one of these bytes, a 32-bit length and a body. A heartbeat is not a
// call, because it must not allocate while a rule counts allocations.
const (
	recordRequest byte = iota
	recordReply
	recordHeartbeat
	recordGoodbye
)

const heartbeatInterval = 250 * time.Millisecond

var (
	errGoodbye  = errors.New("the suite has ended")
	errProtocol = errors.New("it does not speak the suite's protocol; run the same Weft in both processes")
)

func newControl(conn io.ReadWriteCloser, silenceLimit time.Duration) *control {
	c := &control{conn: conn}
	c.ctx, c.fail = context.WithCancelCause(context.Background())
	c.setSilenceLimit(silenceLimit)
	return c
}

// start serves calls, and lets this process make them, until the connection ends.
func (c *control) start(server *rpc.Server) {
	requests, toServer := io.Pipe()
	replies, toClient := io.Pipe()
	context.AfterFunc(c.ctx, func() { _ = errors.Join(c.conn.Close(), toServer.Close(), toClient.Close()) }) // ends every call
	c.client = rpc.NewClient(rpcStream{replies, c, recordRequest})
	go server.ServeConn(rpcStream{requests, c, recordReply})
	go func() { c.close(c.receive(toServer, toClient)) }()
	go c.onTick(func() { c.send(recordHeartbeat, nil) })
	// It counts ticks and not time, so that a pause of this process is not taken for silence.
	go c.onTick(func() {
		missed, limit := c.missed.Add(1), c.limit.Load()
		if missed > limit {
			c.fail(fmt.Errorf("it has been silent for %v", time.Duration(limit)*heartbeatInterval))
		}
	})
}

func (c *control) setSilenceLimit(d time.Duration) {
	c.missed.Store(0)
	c.limit.Store(int64(d / heartbeatInterval))
}

func (c *control) onTick(f func()) {
	for ticks := time.Tick(heartbeatInterval); c.err() == nil; {
		select {
		case <-ticks:
			f()
		case <-c.ctx.Done():
		}
	}
}

// err says why the connection has ended, or is nil.
func (c *control) err() error { return context.Cause(c.ctx) }

// leave says goodbye. The other process may hang up before that write returns.
func (c *control) leave() {
	c.leaving.Store(true)
	c.send(recordGoodbye, nil)
	c.fail(errGoodbye)
	_ = c.conn.Close() // nothing more is wanted of it
}

func (c *control) close(err error) {
	if c.leaving.Load() {
		err = errGoodbye
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it hung up")
	}
	c.fail(err)
}

// send ignores errors, and receive reports why the connection ended: a heartbeat may
// fail while the other process's goodbye is still unread.
func (c *control) send(kind byte, body []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out = append(binary.BigEndian.AppendUint32(append(c.out[:0], kind), uint32(len(body))), body...)
	_, _ = c.conn.Write(c.out)
}

func (c *control) receive(requests, replies io.Writer) (err error) {
	in, head := bufio.NewReader(c.conn), make([]byte, 5)
	for err == nil {
		if _, err := io.ReadFull(in, head); err != nil {
			return err
		}
		c.missed.Store(0)
		switch size := int64(binary.BigEndian.Uint32(head[1:])); head[0] {
		case recordRequest:
			_, err = io.CopyN(requests, in, size)
		case recordReply:
			_, err = io.CopyN(replies, in, size)
		case recordHeartbeat:
		case recordGoodbye:
			err = errGoodbye
		default:
			err = errProtocol
		}
	}
	return err
}

// An rpcStream is the connection of the client or the server.
type rpcStream struct {
	io.Reader
	control *control
	writes  byte // this kind of record
}

func (s rpcStream) Write(b []byte) (int, error) {
	s.control.send(s.writes, b)
	return len(b), nil
}

// Close is called by the server once it cannot read or encode.
func (s rpcStream) Close() error {
	s.control.close(errProtocol)
	return nil
}
