package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/fabricnet"
)

const (
	service = "bench"

	// timeout bounds one run.
	timeout = 5 * time.Minute
)

// A request tells the server which workload comes next, and how many writes of it.
type request struct{ Workload, Count uint32 }

// serve answers one connection of each kind, until its input ends.
func serve(serverInput io.Reader, addresses io.Writer) error {
	endpoint := harness.Must(fabric.Open(fabric.Config{}))
	defer endpoint.Close()
	weft, tcp := harness.Must(fabricnet.Listen(endpoint, service)), harness.Must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Fprintln(addresses, endpoint.Addr().Token(), tcp.Addr())
	for _, listener := range []net.Listener{weft, tcp} {
		go func() {
			conn, err := listener.Accept()
			if err != nil {
				return // the client reports any failure
			}
			defer conn.Close()
			for buf := make([]byte, mib); err == nil; {
				err = serveRequest(conn, buf)
			}
		}()
	}
	_, err := io.Copy(io.Discard, serverInput)
	return err
}

// serveRequest echoes each write of a round trip, or the last byte of a flow.
func serveRequest(conn net.Conn, buf []byte) error {
	var o request
	if err := binary.Read(conn, binary.LittleEndian, &o); err != nil {
		return err
	}
	w := workloads[int(o.Workload)%len(workloads)]
	buf = buf[:w.write]
	if w.read == 0 {
		for range o.Count {
			if _, err := io.ReadFull(conn, buf); err != nil {
				return err
			}
			if _, err := conn.Write(buf); err != nil {
				return err
			}
		}
		return nil
	}
	var n int
	for left := int(o.Count) * w.write; left > 0; left -= n {
		var err error
		n, err = conn.Read(buf[:w.read])
		if err != nil {
			return err
		}
	}
	_, err := conn.Write(buf[n-1 : n])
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

	rows := make([]row, len(workloads))
	for round := range rounds {
		for i, w := range workloads {
			for turn := range 2 {
				conn, figures := weft, &rows[i].weft
				if (round+turn)%2 == 1 { // neither always goes first
					conn, figures = tcp, &rows[i].tcp
				}
				count := max(1, int(scale*float64(w.count)))
				_, warmUpErr := timeWrites(conn, i, 1+count/10)
				elapsed, err := timeWrites(conn, i, count)
				err = errors.Join(warmUpErr, err)
				if err != nil {
					return fmt.Errorf("%s: %w", w.title, err)
				}
				*figures = append(*figures, elapsed.Seconds()/float64(count))
			}
		}
	}
	_, err := fmt.Fprint(out, table(rows, weft.(*fabricnet.Conn).Peer().Paths()[0].Provider))
	return err
}

// timeWrites times count writes, up to the server's answer to the last.
func timeWrites(conn net.Conn, workload, count int) (time.Duration, error) {
	w := workloads[workload]
	data := bytes.Repeat([]byte{byte(count) | 1}, w.write)
	answer := make([]byte, w.write)
	if err := errors.Join(
		conn.SetDeadline(time.Now().Add(timeout)),
		binary.Write(conn, binary.LittleEndian, request{uint32(workload), uint32(count)}),
	); err != nil {
		return 0, err
	}

	began := time.Now()
	var err error
	for i := 0; i < count && err == nil; i++ {
		_, err = conn.Write(data)
		if err == nil && w.read == 0 {
			_, err = io.ReadFull(conn, answer)
		}
	}
	if err == nil && w.read > 0 {
		answer = answer[:1]
		_, err = io.ReadFull(conn, answer)
	}
	elapsed := time.Since(began)
	if err == nil && !bytes.HasPrefix(data, answer) {
		err = errors.New("the server answered with other bytes")
	}
	return elapsed, err
}
