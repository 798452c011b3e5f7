package main

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"net"
	"sync"
	"time"

	"github.com/weft-fabric/weft/fabric/fabricnet"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// streams runs the same code on fabricnet and on sockets.
var streams = protocol{client: lab.NewRole("stream client", streamClient), server: lab.NewRole("stream server", streamServer)}

const service = "bench"

func streamClient(stop context.Context, r *lab.Rank, l load) (int, error) {
	dial := func() (net.Conn, error) { return net.Dial(l.Network, l.Address) }
	switch l.Network {
	case tlsNetwork:
		dial = func() (net.Conn, error) { return dialTLS(l.Address) }
	case weftNetwork:
		dial = func() (net.Conn, error) {
			return fabricnet.Dial(stop, r.Endpoint(), r.Peer(l.Address).Addr(), service)
		}
	}
	conns, err := openAll(l.Streams, dial)
	if err != nil {
		return 0, err
	}
	r.Step()
	return sumOver(conns, func(conn net.Conn) (int, error) {
		if l.Calls {
			return callUntil(stop, r, l, func(request, reply []byte) error {
				_, err := conn.Write(request)
				if err == nil {
					_, err = io.ReadFull(conn, reply)
				}
				return err
			})
		}
		return writeUntil(stop, conn, lab.Payload(0, l.Size))
	})
}

func streamServer(_ context.Context, r *lab.Rank, l load) (int, error) {
	listener, err := listen(r, l)
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	r.Step()
	conns, err := openAll(l.Streams, listener.Accept)
	if err != nil {
		return 0, err
	}
	return sumOver(conns, func(conn net.Conn) (int, error) {
		if l.Calls {
			return answer(conn, l.Size)
		}
		return drain(r, conn, l.Size)
	})
}

func listen(r *lab.Rank, l load) (net.Listener, error) {
	switch l.Network {
	case tlsNetwork:
		return listenTLS(l.Address)
	case weftNetwork:
		return fabricnet.Listen(r.Endpoint(), service)
	}
	return net.Listen(l.Network, l.Address)
}

// openAll closes nothing after an error, since that ends the case and its processes.
func openAll(count int, open func() (net.Conn, error)) (conns []net.Conn, err error) {
	conns = make([]net.Conn, count)
	for i := 0; i < count && err == nil; i++ {
		conns[i], err = open()
	}
	return conns, err
}

// sumOver uses all the connections at once, and closes them.
func sumOver(conns []net.Conn, use func(net.Conn) (int, error)) (sum int, _ error) {
	counts, errs := make([]int, len(conns)), make([]error, len(conns))
	var running sync.WaitGroup
	for i, conn := range conns {
		running.Go(func() {
			defer conn.Close()
			counts[i], errs[i] = use(conn)
		})
	}
	running.Wait()
	for _, count := range counts {
		sum += count
	}
	return sum, errors.Join(errs...)
}

// paced yields once for each interval, or with no pause if that is zero. It always yields once.
func paced(stop context.Context, interval time.Duration) iter.Seq[int] {
	return func(yield func(int) bool) {
		ticks := time.Tick(interval)
		for n := 0; yield(n) && stop.Err() == nil; n++ {
			if interval > 0 {
				<-ticks
			}
		}
	}
}

// callUntil numbers its requests, and the reply to each is the payload of that number.
func callUntil(stop context.Context, r *lab.Rank, l load, call func(request, reply []byte) error) (int, error) {
	request, reply := make([]byte, min(requestSize, l.Size)), make([]byte, l.Size)
	var last int
	for last = range paced(stop, l.Interval) {
		binary.LittleEndian.PutUint64(request, uint64(last))
		if err := call(request, reply); err != nil {
			return 0, err
		}
		r.CountReceived(len(reply))
	}
	return last + 1, lab.CheckPayload(reply, last, l.Size)
}

func replyTo(request []byte, size int) []byte {
	return lab.Payload(int(binary.LittleEndian.Uint64(request)), size)
}

func answer(conn net.Conn, size int) (int, error) {
	request := make([]byte, requestSize)
	for calls := 0; ; calls++ {
		_, err := io.ReadFull(conn, request)
		if errors.Is(err, io.EOF) {
			return calls, nil
		}
		if err == nil {
			_, err = conn.Write(replyTo(request, size))
		}
		if err != nil {
			return 0, err
		}
	}
}

func writeUntil(stop context.Context, conn net.Conn, data []byte) (writes int, _ error) {
	for range paced(stop, 0) {
		if _, err := conn.Write(data); err != nil {
			return 0, err
		}
		writes++
	}
	return writes, nil
}

// drain keeps each byte at its offset within a write, so that the buffer ends as one whole write.
func drain(r *lab.Rank, conn net.Conn, size int) (int, error) {
	buf := make([]byte, size)
	for total := 0; ; {
		n, err := conn.Read(buf[total%size:])
		total += n
		r.CountReceived(n)
		if errors.Is(err, io.EOF) {
			return total / size, lab.CheckPayload(buf, 0, size)
		}
		if err != nil {
			return 0, err
		}
	}
}
