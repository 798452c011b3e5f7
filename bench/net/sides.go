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

	// timeout bounds one run.
	timeout = 5 * time.Minute
)

// serve answers one connection of each kind, until its input ends.
func serve(serverInput io.Reader, addresses io.Writer, rounds int, scale float64) error {
	endpoint := harness.Must(fabric.Open(fabric.Config{}))
	defer endpoint.Close()
	weft, tcp := harness.Must(fabricnet.Listen(endpoint, service)), harness.Must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Fprintln(addresses, endpoint.Addr().Token(), tcp.Addr())
	go func() {
		runWorkloads(harness.Must(weft.Accept()), harness.Must(tcp.Accept()), rounds, scale, workload.answer)
	}()
	_, err := io.Copy(io.Discard, serverInput)
	return err
}

func measure(addresses io.Reader, out io.Writer, rounds int, scale float64) error {
	var token, hostPort string
	if _, err := fmt.Fscanln(addresses, &token, &hostPort); err != nil {
		return fmt.Errorf("the server gave no address: %w", err)
	}
	endpoint := harness.Must(fabric.Open(fabric.Config{}))
	defer endpoint.Close()
	weft := harness.Must(fabricnet.Dial(context.Background(), endpoint, harness.Must(fabric.ParseAddr(token)), service))
	tcp := harness.Must(net.Dial("tcp", hostPort))
	defer tcp.Close()

	rows := runWorkloads(weft, tcp, rounds, scale, workload.send)
	_, err := fmt.Fprint(out, table(rows, weft.(*fabricnet.Conn).Peer().Paths()[0].Provider))
	return err
}

// runWorkloads runs on both sides, which therefore agree on what comes next.
func runWorkloads(weft, tcp net.Conn, rounds int, scale float64, half func(workload, net.Conn, []byte, int)) (rows []row) {
	for _, w := range workloads {
		count, buf := max(1, int(scale*float64(w.count))), make([]byte, 2*w.write)
		harness.Must(rand.Read(buf)) // so that only an echo matches
		secondsPerWrite := func(conn net.Conn) func() float64 {
			return func() float64 {
				harness.Check(conn.SetDeadline(time.Now().Add(timeout)))
				half(w, conn, buf, 1+count/10) // to warm up
				began := time.Now()
				half(w, conn, buf, count)
				return time.Since(began).Seconds() / float64(count)
			}
		}
		figures := stats.InTurn(rounds, secondsPerWrite(weft), secondsPerWrite(tcp))
		rows = append(rows, row{figures[0], figures[1]})
	}
	return rows
}

// send makes count writes, and waits for the server's answer to the last.
func (w workload) send(conn net.Conn, buf []byte, count int) {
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
func (w workload) answer(conn net.Conn, buf []byte, count int) {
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
