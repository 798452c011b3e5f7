package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"time"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/bench/internal/pair"
	"github.com/weft-fabric/weft/bench/internal/stats"
	"github.com/weft-fabric/weft/fabric"
)

const (
	// timeout bounds one study.
	timeout = 3 * time.Minute

	tagControl fabric.Tag = 1 << 40
)

// A side is one of the two processes. The client starts each exchange, and reports.
type side struct {
	link
	medium string
	scale  float64
	out    io.Writer
}

// A link is an endpoint and its peer in the other process.
type link struct {
	ctx      context.Context
	isClient bool
	endpoint *fabric.Endpoint
	peer     *fabric.Peer
}

func runSide(study study, medium string, scale float64, out io.Writer) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	s := &side{link: link{ctx: ctx, isClient: pair.Side() == pair.Client}, medium: medium, scale: scale, out: out}
	s.endpoint = s.open()
	if s.isClient {
		var token string
		harness.Must(fmt.Fscanln(os.Stdin, &token))
		s.peer = harness.Must(s.endpoint.Connect(ctx, harness.Must(fabric.ParseAddr(token))))
	} else {
		fmt.Fprintln(out, s.endpoint.Addr().Token())
		s.peer = harness.Must(s.endpoint.Accept(ctx))
	}
	study.run(s)
	s.swap("")
	return s.endpoint.Close()
}

func (s *side) open() *fabric.Endpoint {
	return harness.Must(fabric.Open(fabric.Config{Provider: s.medium}))
}

// newLink joins the sides by two more endpoints.
func (s *side) newLink() link {
	l := link{ctx: s.ctx, isClient: s.isClient, endpoint: s.open()}
	l.peer = harness.Must(l.endpoint.Connect(s.ctx, harness.Must(fabric.ParseAddr(s.swap(l.endpoint.Addr().Token())))))
	return l
}

// swap exchanges a string with the other side, and so waits for it.
func (l link) swap(ours string) string {
	harness.Check(l.peer.Send(l.ctx, tagControl, []byte(ours)))
	theirs := make([]byte, 4096)
	return string(theirs[:harness.Must(l.peer.Recv(l.ctx, tagControl, theirs)).Len])
}

func (l link) roundTrip(buf []byte) {
	if l.isClient {
		harness.Check(l.peer.Send(l.ctx, 0, buf))
	}
	harness.Must(l.peer.Recv(l.ctx, 0, buf))
	if !l.isClient {
		harness.Check(l.peer.Send(l.ctx, 0, buf))
	}
}

// count scales a number, of which there is one for each medium.
func (s *side) count(shm, tcp int) int {
	if s.medium == "tcp" {
		shm = tcp
	}
	return max(1, int(s.scale*float64(shm)))
}

// timed starts work on both sides at once, and returns its seconds.
func (l link) timed(work func()) float64 {
	l.swap("")
	start := time.Now()
	work()
	return time.Since(start).Seconds()
}

// inTurn returns the median of each measurement.
func inTurn(rounds int, measurements ...func() float64) (medians []float64) {
	for _, f := range stats.InTurn(rounds, measurements...) {
		medians = append(medians, stats.Median(f))
	}
	return medians
}

func (s *side) report(title string, figure, against float64) {
	cores := "unpinned"
	if runtime.NumCPU() == 1 {
		cores = "pinned"
	}
	if s.isClient {
		fmt.Fprintf(s.out, "| %s | %s | %s | %s | %s | %.2f× |\n", s.medium, cores, title, stats.Format(figure), stats.Format(against), figure/against)
	}
}

// touched returns memory that the kernel has already supplied.
func touched(size int) []byte { return bytes.Repeat([]byte{1}, size) }
