package fabrictest

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// A control is the connection over which two processes call each other's
// procedures. Any number of calls may be under way, in both directions.
type control struct {
	conn io.ReadWriteCloser

	ctx  context.Context // ends with the connection, and its cause says why
	fail context.CancelCauseFunc

	in       *bufio.Reader
	decoder  *gob.Decoder
	quiet    atomic.Int64 // beats since anything was heard
	patience atomic.Int64 // how many are too many
	leaving  atomic.Bool

	trial atomic.Pointer[trial] // the one that incoming calls belong to

	writing sync.Mutex // guards out and encoder
	out     *bufio.Writer
	encoder *gob.Encoder

	mu      sync.Mutex // guards last and waiting
	last    uint64
	waiting map[uint64]func(header) error // each decodes a reply
}

// Each item on a control connection starts with one of these. Only a message has
// more to it, so that a beat allocates nothing while a rule counts allocations.
const (
	markBeat    = '.'
	markMessage = 'm'
	markGoodbye = 'q'
)

const beatInterval = 250 * time.Millisecond

// A header comes before a call's arguments, or a reply's result.
type header struct {
	Call      uint64 // pairs a reply with its call; zero asks for none
	Procedure string // empty in a reply
	Trial     uint64
	Subject   uint64
	Cancelled bool          // the caller's context has been
	Timeout   time.Duration // if not zero, what is left of it
	Failure   string        // in a reply, how the trial has failed over there
}

var errGoodbye = errors.New("the suite has ended")

// A heedless writer leaves it to the reader to say why a connection has ended. A beat
// may fail to go while the other process's goodbye is still unread.
type heedless struct{ io.Writer }

func (h heedless) Write(b []byte) (int, error) {
	_, _ = h.Writer.Write(b)
	return len(b), nil
}

func newControl(conn io.ReadWriteCloser, patience time.Duration) *control {
	c := &control{conn: conn, in: bufio.NewReader(conn), out: bufio.NewWriter(heedless{conn}), waiting: map[uint64]func(header) error{}}
	c.decoder, c.encoder = gob.NewDecoder(c.in), gob.NewEncoder(c.out)
	c.ctx, c.fail = context.WithCancelCause(context.Background())
	c.setPatience(patience)
	go c.watch()
	return c
}

func (c *control) setPatience(d time.Duration) {
	c.quiet.Store(0)
	c.patience.Store(int64(d / beatInterval))
}

// watch gives up on a silent process. It counts ticks and not time, so that a pause
// of this process is not held against the other.
func (c *control) watch() {
	defer c.conn.Close() // which ends any read or write
	for ticks := time.Tick(beatInterval); c.await(ticks); {
		if limit := c.patience.Load(); c.quiet.Add(1) > limit {
			c.fail(fmt.Errorf("it has been silent for %v", time.Duration(limit)*beatInterval))
		}
	}
}

func (c *control) beat() {
	for ticks := time.Tick(beatInterval); c.await(ticks); {
		c.send(markBeat)
	}
}

func (c *control) await(ticks <-chan time.Time) bool {
	select {
	case <-ticks:
		return true
	case <-c.ctx.Done():
		return false
	}
}

// err says why the connection has ended, or is nil.
func (c *control) err() error { return context.Cause(c.ctx) }

// leave says goodbye. The other process may hang up before that write returns.
func (c *control) leave() {
	c.leaving.Store(true)
	c.send(markGoodbye)
	c.fail(errGoodbye)
}

func (c *control) broke(err error) {
	if c.leaving.Load() {
		err = errGoodbye
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it hung up")
	}
	c.fail(err)
}

func (c *control) send(mark byte, values ...any) {
	c.writing.Lock()
	defer c.writing.Unlock()
	err := c.out.WriteByte(mark)
	for _, value := range values {
		err = errors.Join(err, c.encoder.Encode(value))
	}
	if err == nil {
		err = c.out.Flush()
	}
	if err != nil {
		c.broke(err)
	}
}

// call sends a header and arguments, and decodes the reply into result.
func (c *control) call(h header, args, result any) (failure string, err error) {
	replied := make(chan string, 1)
	c.mu.Lock()
	c.last++
	h.Call = c.last
	c.waiting[h.Call] = func(reply header) error {
		err := c.decoder.Decode(result)
		if err == nil {
			replied <- reply.Failure
		}
		return err
	}
	c.mu.Unlock()
	c.send(markMessage, h, args)
	select {
	case failure = <-replied:
		return failure, nil
	case <-c.ctx.Done():
		return "", c.err()
	}
}

// listen reads until the connection ends. It never writes or waits for a
// procedure, so the other process can always send.
func (c *control) listen() {
	for c.err() == nil {
		if err := c.receive(); err != nil {
			c.broke(err)
		}
	}
}

// nextMessage reads up to the start of a message.
func (c *control) nextMessage() error {
	for {
		mark, err := c.in.ReadByte()
		c.quiet.Store(0)
		switch {
		case err != nil || mark == markMessage:
			return err
		case mark == markGoodbye:
			return errGoodbye
		case mark != markBeat:
			return errors.New("it does not speak the suite's protocol")
		}
	}
}

func (c *control) receive() error {
	if err := c.nextMessage(); err != nil {
		return err
	}
	var h header
	if err := c.decoder.Decode(&h); err != nil {
		return err
	}
	if h.Procedure != "" {
		serve, known := procedures[h.Procedure]
		if !known {
			return fmt.Errorf("it calls %q, which this version lacks", h.Procedure)
		}
		return serve(c, h)
	}
	c.mu.Lock()
	deliver := c.waiting[h.Call]
	delete(c.waiting, h.Call)
	c.mu.Unlock()
	if deliver == nil {
		return errors.New("it replied to no call")
	}
	return deliver(h)
}
