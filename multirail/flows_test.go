package multirail

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A flowModel is a path that is always busy, and whose rate depends on its count of flows.
type flowModel struct {
	FlowCount
	now    time.Duration
	frugal bool
	most   int // that can be had, if not zero
}

// run returns the count that was in use for longest, and the share of the best rate that it reached.
func (m *flowModel) run(span time.Duration, rate func(flows int) float64) (usual int, share float64) {
	random, spent, bytes := rand.New(rand.NewPCG(1, 2)), map[int]time.Duration{}, 0.0
	for end := m.now + span; m.now < end; {
		flows := m.Want()
		if m.most > 0 {
			flows = min(flows, m.most)
		}
		m.Sent(m.now)
		m.now += time.Millisecond
		n := rate(flows) / 1000 * (0.7 + 0.6*random.Float64())
		m.Acked(m.now, FlowAck{Bytes: int(n), Busy: true, Flows: flows, Most: 32, RTT: 100 * time.Microsecond, Frugal: m.frugal})
		spent[flows], bytes = spent[flows]+time.Millisecond, bytes+n
		if spent[flows] > spent[usual] {
			usual = flows
		}
	}
	return usual, bytes / span.Seconds() / rate(32)
}

func cappedAt(perFlow, total float64) func(int) float64 {
	return func(flows int) float64 { return min(float64(flows)*perFlow, total) }
}

func TestFlowsAreAsManyAsHelpAndNoMore(t *testing.T) {
	var m flowModel
	for _, step := range []struct {
		perFlow float64
		want    int
	}{{1e9, 1}, {125e6, 8}, {1e6, 32}, {500e6, 2}, {1e9, 1}} {
		rate := cappedAt(step.perFlow, 1e9)
		m.run(2*longestPause+5*time.Second, rate)
		usual, share := m.run(time.Minute, rate)
		assert.Equal(t, step.want, usual)
		assert.Greater(t, share, 0.98)
	}
}

func TestACappedPathFillsWithinAQuarterOfASecond(t *testing.T) {
	var m flowModel
	m.run(250*time.Millisecond, cappedAt(25e6, 1e10))
	assert.Equal(t, 32, m.Want())
}

func TestFlowsThatCannotBeHadAreNotWaitedFor(t *testing.T) {
	m := flowModel{most: 2}
	m.run(10*time.Second, cappedAt(25e6, 1e10))
	assert.Equal(t, 1, m.level)
}

func TestSmallAccessesCostOnlyFlowsThatAddLittle(t *testing.T) {
	var m flowModel
	usual, _ := m.run(5*time.Second, cappedAt(3e9, 4e9))
	assert.Equal(t, 2, usual)
	m.frugal = true
	usual, _ = m.run(time.Second, cappedAt(3e9, 4e9))
	assert.Equal(t, 1, usual)
	usual, _ = m.run(time.Minute, cappedAt(1e9, 4e9))
	assert.Equal(t, 4, usual)
}
