package main

import (
	"context"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/fabric/provider"
)

// slowCopies shows whether rails copy at the same time, with no need for a core for each: a
// copy here is a sleep.
func slowCopies(t *runner) {
	rate := func(rails int) contender {
		slow := slowProvider{fabrictest.NewMemory(fabrictest.MemoryOptions{Rails: rails})}
		var ends [2]*fabric.Endpoint
		for i := range ends {
			var err error
			ends[i], err = fabric.Open(fabric.Config{Provider: slow.Name(), Providers: []provider.Provider{slow}})
			t.check(err)
			t.Cleanup(func() { t.check(ends[i].Close()) })
		}
		peer, err := ends[0].Connect(context.Background(), ends[1].Addr())
		t.check(err)
		return contender{fmt.Sprint("Rails: ", rails), rails == 1, func() []float64 {
			t.transferFor(t.warmup, peer, ends[1])
			return []float64{t.transferFor(t.span(), peer, ends[1]) / 1e9}
		}}
	}
	compare(t.rounds, []string{"GB/s"}, rate(4), rate(1))
}

// transferFor returns bytes a second.
func (t *runner) transferFor(span time.Duration, from *fabric.Peer, to *fabric.Endpoint) float64 {
	src, dst := make([]byte, mib), make([]byte, mib)
	start, bytes := time.Now(), 0
	for ; time.Since(start) < span; bytes += inFlight * mib {
		var requests []fabric.Request
		for range inFlight {
			requests = append(requests, to.PostRecv(fabric.Match{}, dst), from.PostSend(0, src))
		}
		for _, request := range requests {
			_, err := request.Wait(context.Background())
			t.check(err)
		}
	}
	return float64(bytes) / time.Since(start).Seconds()
}

const slowByte = 10 * time.Nanosecond

// A slowProvider takes slowByte for each byte that its dialler sends, in a job.
type slowProvider struct{ provider.Provider }

func (p slowProvider) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	port, err := p.Provider.Open(host, options)
	return slowPort{port}, err
}

type slowPort struct{ provider.Port }

func (p slowPort) Dial(local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	conn, err := p.Port.Dial(local, remote, sink)
	if err != nil {
		return nil, err
	}
	return &slowConn{Conn: conn, sink: sink}, nil
}

// A slowConn sleeps for what it has sent once that makes a chunk, and takes no frame meanwhile.
type slowConn struct {
	provider.Conn
	sink     provider.Sink
	owed     time.Duration
	sleeping bool
}

func (c *slowConn) Send(head *provider.Head, body []byte) bool {
	if c.sleeping || !c.Conn.Send(head, body) {
		return false
	}
	c.owed += time.Duration(len(body)) * slowByte
	c.sleeping = c.owed >= mib/2*slowByte && c.sink.(provider.Offloader).Offload(c)
	return true
}

func (c *slowConn) Run() { time.Sleep(c.owed) }

func (c *slowConn) Done() {
	c.owed, c.sleeping = 0, false
	c.sink.Writable()
}
