package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/bench/internal/stats"
	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/fabricnet"
)

const (
	service = "bench"

	// timeout bounds all the runs.
	timeout = 20 * time.Minute
)

// serve answers one connection of each kind, until its input ends.
func serve(serverInput io.Reader, addresses io.Writer, rounds int, scale float64) error {
	endpoint := harness.Must(fabric.Open(fabric.Config{}))
	defer endpoint.Close()
	weft, tcp := harness.Must(fabricnet.Listen(endpoint, service)), harness.Must(net.Listen("tcp", "127.0.0.1:0"))
	unix := harness.Must(net.Listen("unix", "@weft-bench-"+rand.Text()))
	fmt.Fprintln(addresses, endpoint.Addr().Token(), tcp.Addr(), unix.Addr())
	go func() {
		runWorkloads(harness.Must(weft.Accept()), harness.Must(tcp.Accept()), harness.Must(unix.Accept()), rounds, scale, workload.answer)
	}()
	_, err := io.Copy(io.Discard, serverInput)
	return err
}

func measure(addresses io.Reader, out io.Writer, rounds int, scale float64) error {
	var token, hostPort, path string
	if _, err := fmt.Fscanln(addresses, &token, &hostPort, &path); err != nil {
		return fmt.Errorf("the server gave no address: %w", err)
	}
	endpoint := harness.Must(fabric.Open(fabric.Config{}))
	defer endpoint.Close()
	weft := harness.Must(fabricnet.Dial(context.Background(), endpoint, harness.Must(fabric.ParseAddr(token)), service))
	tcp := harness.Must(net.Dial("tcp", hostPort))
	defer tcp.Close()
	unix := harness.Must(net.Dial("unix", path))
	defer unix.Close()

	rows := runWorkloads(weft, tcp, unix, rounds, scale, workload.send)
	_, err := fmt.Fprint(out, table(rows, weft.(*fabricnet.Conn).Peer().Paths()[0].Provider))
	return err
}

// runWorkloads runs on both sides, which therefore agree on what comes next.
func runWorkloads(weft, tcp, unix net.Conn, rounds int, scale float64, half func(workload, io.ReadWriter, []byte, int)) (rows []row) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	for _, conn := range []net.Conn{weft, tcp, unix} {
		harness.Check(conn.SetDeadline(time.Now().Add(timeout)))
	}
	plain := messages{ctx, weft.(*fabricnet.Conn).Peer()}
	for _, w := range workloads {
		count, buf := max(1, int(scale*float64(w.count))), make([]byte, 2*w.write)
		harness.Must(rand.Read(buf)) // so that only an echo matches
		secondsPerWrite := func(conn io.ReadWriter) func() float64 {
			return func() float64 {
				half(w, conn, buf, 1+count/10) // to warm up
				began := time.Now()
				half(w, conn, buf, count)
				return time.Since(began).Seconds() / float64(count)
			}
		}
		contenders := []func() float64{secondsPerWrite(weft), secondsPerWrite(tcp), secondsPerWrite(unix)}
		if w.read == 0 {
			contenders = append(contenders, secondsPerWrite(plain))
		}
		figures := append(stats.InTurn(rounds, contenders...), nil)
		rows = append(rows, row{figures[0], figures[1], figures[2], figures[3]})
	}
	return rows
}

// messages makes each Write one message, which a Read must take whole.
type messages struct {
	ctx  context.Context
	peer *fabric.Peer
}

func (m messages) Write(p []byte) (int, error) { return len(p), m.peer.Send(m.ctx, 0, p) }

func (m messages) Read(p []byte) (int, error) {
	status, err := m.peer.Recv(m.ctx, 0, p)
	return status.Len, err
}

// send makes count writes, and waits for the server's answer to the last.
func (w workload) send(conn io.ReadWriter, buf []byte, count int) {
	data, answer := buf[:w.write], buf[w.write:]
	if w.read > 0 {
		answer = answer[:1]
	}
	clear(answer)
	for i := range count {
		harness.Must(conn.Write(data))
		if w.read == 0 || i == count-1 {
			harness.Must(io.ReadFull(conn, answer))
		}
	}
	if !bytes.HasSuffix(data, answer) {
		harness.Check(fmt.Errorf("%s: the server answered with other bytes", w.title))
	}
}

// answer echoes each write of a round trip, or the last byte of a flow.
func (w workload) answer(conn io.ReadWriter, buf []byte, count int) {
	if w.read == 0 {
		for range count {
			harness.Must(io.ReadFull(conn, buf[:w.write]))
			harness.Must(conn.Write(buf[:w.write]))
		}
		return
	}
	var n int
	for left := count * w.write; left > 0; left -= n {
		n = harness.Must(conn.Read(buf[:w.read]))
	}
	harness.Must(conn.Write(buf[n-1 : n]))
}
