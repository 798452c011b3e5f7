package pmi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/internal/sys/sock"
)

// pieceSize is how much of a value goes under one key. Slurm takes a request from a
// single read of 1,024 bytes.
const pieceSize = 512

// A Client is one rank's connection to its launcher. Goroutines may share it.
type Client struct {
	conn       net.Conn
	rank, size int
	store      string // the name of the job's key-value store

	// Launchers take one request at a time, but serve others during a barrier.
	turn        chan struct{} // holds a token while no request awaits its reply
	replies     chan message
	barrierDone chan message  // the end of a barrier
	closed      chan struct{} // closed when the connection has ended
	closeErr    error
}

// Inherit starts a client on the socket that the launcher left open as fd.
func Inherit(ctx context.Context, fd, rank, size int) (*Client, error) {
	conn, err := sock.Inherit(fd)
	if errors.Is(err, sock.ErrNotInherited) {
		return nil, fmt.Errorf("descriptor %d is not a socket from the launcher: a process can join only once, and whatever starts it must leave that descriptor open", fd)
	}
	if err != nil {
		return nil, err
	}
	c := newClient(conn)
	c.rank, c.size = rank, size
	return c.init(ctx)
}

// Dial starts a client of a launcher that listens at address and knows it as id.
func Dial(ctx context.Context, address string, id int) (*Client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := newClient(conn)
	if err := c.identify(ctx, id); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return c.init(ctx)
}

func newClient(conn net.Conn) *Client {
	c := &Client{
		conn: conn, turn: make(chan struct{}, 1),
		replies: make(chan message, identityLines), barrierDone: make(chan message, 1), closed: make(chan struct{}),
	}
	c.turn <- struct{}{}
	go c.read()
	return c
}

// identityLines answer an initack: an echo, the size, the rank and a debug flag.
// MPICH 5 gives the size and the rank in its echo too.
const identityLines = 4

func (c *Client) identify(ctx context.Context, id int) error {
	if err := c.send("initack pmiid=" + strconv.Itoa(id)); err != nil {
		return err
	}
	var size, rank string
	for range identityLines {
		line, err := c.await(ctx, c.replies)
		if err != nil {
			return err
		}
		size, rank = cmp.Or(line["size"], size), cmp.Or(line["rank"], rank)
	}
	if _, err := fmt.Sscan(rank+" "+size, &c.rank, &c.size); err != nil || c.rank < 0 || c.rank >= c.size {
		return fmt.Errorf("the launcher calls this rank %q of %q", rank, size)
	}
	return nil
}

func (c *Client) init(ctx context.Context) (*Client, error) {
	reply, err := c.callChecked(ctx, "init pmi_version=1 pmi_subversion=1")
	if err == nil {
		reply, err = c.callChecked(ctx, "get_my_kvsname")
	}
	if err != nil {
		return nil, errors.Join(err, c.conn.Close())
	}
	c.store = reply["kvsname"]
	return c, nil
}

// Rank returns this process's rank.
func (c *Client) Rank() int { return c.rank }

// Size returns the number of ranks.
func (c *Client) Size() int { return c.size }

// Job returns the launcher's name for the job.
func (c *Client) Job() string { return c.store }

// Put stores this rank's one value, which others can get after the next Fence.
// It must not hold a "+", which marks a piece that has a successor.
func (c *Client) Put(ctx context.Context, value string) error {
	if len(value) > maxLine {
		return fmt.Errorf("the value for the launcher is %w", errTooLong)
	}
	for i := 0; value != ""; i++ {
		part := value[:min(len(value), pieceSize)]
		value = value[len(part):]
		if value != "" {
			part += "+"
		}
		if _, err := c.callChecked(ctx, fmt.Sprintf("put kvsname=%s key=%s value=%s", c.store, keyOf(c.rank, i), part)); err != nil {
			return err
		}
	}
	return nil
}

// Get returns what a rank put.
func (c *Client) Get(ctx context.Context, rank int) (string, error) {
	var value string
	for i, more := 0, true; more; i++ {
		part, err := c.get(ctx, keyOf(rank, i))
		if err != nil {
			return "", err
		}
		part, more = strings.CutSuffix(part, "+")
		value += part
		if len(value) > maxLine || i*pieceSize > maxLine {
			return "", fmt.Errorf("the launcher's value is %w", errTooLong)
		}
	}
	return value, nil
}

func keyOf(rank, piece int) string { return fmt.Sprintf("weft1-%d-%d", rank, piece) }

func (c *Client) get(ctx context.Context, key string) (string, error) {
	reply, err := c.callChecked(ctx, fmt.Sprintf("get kvsname=%s key=%s", c.store, key))
	return reply["value"], err
}

// Parent returns what the launcher was told to pass on, if it is a [Server].
func (c *Client) Parent(ctx context.Context) (string, error) {
	if !strings.HasPrefix(c.store, spawnedPrefix) {
		return "", nil
	}
	text, err := c.get(ctx, parentKey)
	if err != nil {
		return "", err
	}
	parent, err := parentEncoding.DecodeString(text)
	return string(parent), err
}

// Fence returns once every rank has called it.
func (c *Client) Fence(ctx context.Context) error {
	if err := c.send("barrier_in"); err != nil {
		return err
	}
	reply, err := c.await(ctx, c.barrierDone)
	switch {
	case err != nil || reply.ok():
		return err
	case reply[leftField] != "":
		return fmt.Errorf("rank %.10s ended without joining", reply[leftField])
	}
	return fmt.Errorf("the launcher's barrier failed: %.100q", reply["msg"])
}

// Publish gives a name a value, and reports whether the launcher let it.
func (c *Client) Publish(ctx context.Context, name, value string) (bool, error) {
	reply, err := c.call(ctx, "publish_name service="+name+" port="+value)
	return err == nil && reply.ok(), err
}

// Lookup returns a name's value, which is empty if it has none.
func (c *Client) Lookup(ctx context.Context, name string) (string, error) {
	reply, err := c.call(ctx, "lookup_name service="+name)
	if err != nil || !reply.ok() {
		return "", err
	}
	return reply["port"], nil
}

// Unpublish removes a name, if it is there.
func (c *Client) Unpublish(ctx context.Context, name string) error {
	_, err := c.call(ctx, "unpublish_name service="+name)
	return err
}

// Close tells the launcher that this rank is leaving in good order. Without
// that, mpiexec kills the others.
func (c *Client) Close(ctx context.Context) error {
	_, err := c.call(ctx, "finalize")
	if errors.Is(err, errHungUp) {
		err = nil // there is no one left to tell
	}
	return errors.Join(err, c.conn.Close())
}
