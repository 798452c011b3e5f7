package multirail

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A pipe is a simulated path of a fixed speed.
type pipe struct {
	Lane
	rate   float64 // bytes a second
	freeAt time.Duration
	chunks []chunk
}

type chunk struct {
	size    int
	ackedAt time.Duration
}

// stream sends 1 MiB messages, each once the last has arrived, and returns the
// share of the pipes' total speed that it got.
func stream(pipes []*pipe, from, until time.Duration) float64 {
	var lanes []*Lane
	var total float64
	for _, p := range pipes {
		lanes, total = append(lanes, &p.Lane), total+p.rate
	}
	var backlog, unacked, delivered int
	for now := from; now < until || unacked > 0; now += 10 * time.Microsecond {
		if unacked == 0 {
			backlog, unacked = 1<<20, 1<<20
		}
		for backlog > 0 {
			i, size := Assign(lanes, backlog)
			if i < 0 {
				break
			}
			p := pipes[i]
			p.freeAt = max(p.freeAt, now) + time.Duration(float64(size)/p.rate*1e9)
			p.chunks = append(p.chunks, chunk{size, p.freeAt + p.RTT})
			p.Sent(now, size)
			backlog -= size
		}
		for _, p := range pipes {
			for ; len(p.chunks) > 0 && p.chunks[0].ackedAt <= now; p.chunks = p.chunks[1:] {
				p.Acked(now, p.chunks[0].size)
				unacked, delivered = unacked-p.chunks[0].size, delivered+p.chunks[0].size
			}
		}
	}
	return float64(delivered) / (until - from).Seconds() / total
}

func pipesOf(rates ...float64) (pipes []*pipe) {
	for _, rate := range rates {
		pipes = append(pipes, &pipe{Lane: Lane{RTT: 30 * time.Microsecond}, rate: rate})
	}
	return pipes
}

func TestLanesAddUpEvenOneMessageAtATime(t *testing.T) {
	for _, rates := range [][]float64{{250e6}, {250e6, 250e6}, {125e6, 125e6, 125e6, 125e6}, {250e6, 62.5e6}, {250e6, 1e6}} {
		pipes := pipesOf(rates...)
		stream(pipes, 0, time.Second) // to learn the speeds
		assert.Greater(t, stream(pipes, 1100*time.Millisecond, 3*time.Second), 0.94, "%v", rates)
	}
}

func TestSharesFollowAChangeOfSpeed(t *testing.T) {
	pipes := pipesOf(250e6, 1e6)
	stream(pipes, 0, time.Second)
	pipes[0].rate, pipes[1].rate = 60e6, 250e6
	stream(pipes, 2*time.Second, 3*time.Second)
	assert.Greater(t, stream(pipes, 3*time.Second+10*time.Millisecond, 4*time.Second), 0.9)
}

func TestAProgramThatSeldomPollsStillMovesMuch(t *testing.T) {
	lane, sent := &Lane{RTT: 30 * time.Microsecond}, 0
	var chunks []int
	for now := time.Duration(0); now < time.Second; now += 40 * time.Millisecond {
		for _, size := range chunks {
			lane.Acked(now, size)
		}
		for chunks = nil; ; {
			i, size := Assign([]*Lane{lane}, 1<<30)
			if i < 0 {
				break
			}
			lane.Sent(now, size)
			chunks, sent = append(chunks, size), sent+size
		}
	}
	assert.Greater(t, sent, 20*maxLeastWindow)
}
