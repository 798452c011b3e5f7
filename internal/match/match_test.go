package match

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type entry = Entry[int]

func randomEnvelope(rng *rand.Rand) Envelope {
	return Envelope{Space: rng.Uint64N(2), Tag: rng.Uint64N(16), Source: 1 + rng.Uint64N(3)}
}

// randomPattern has more shapes than there are indexes.
func randomPattern(rng *rand.Rand) Pattern {
	p := Pattern{Envelope: randomEnvelope(rng), Ignore: []uint64{0, 0, 1, 6, ^uint64(0)}[rng.IntN(5)]}
	if rng.IntN(3) == 0 {
		p.Source = AnySource
	}
	return p
}

// A model is the obvious queue: a slice, searched from the front.
type model []*entry

func (m *model) add(e *entry) {
	*m = append(*m, e)
	slices.SortFunc(*m, func(a, b *entry) int { return cmp.Compare(a.Order, b.Order) })
}

func (m *model) take(matches func(*entry) bool) *entry {
	i := slices.IndexFunc(*m, matches)
	if i < 0 {
		return nil
	}
	e := (*m)[i]
	*m = slices.Delete(*m, i, i+1)
	return e
}

func TestReceivesAgreeWithALinearSearch(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var queue Receives[int]
		var want, taken model
		for order := range uint64(1000) {
			switch n := rng.IntN(10); {
			case n == 0: // it found a message waiting, so it was never queued
				taken = append(taken, &entry{Pattern: randomPattern(rng), Order: order})
			case n < 5:
				e := &entry{Pattern: randomPattern(rng), Order: order}
				queue.Add(e)
				want.add(e)
			case n < 8:
				envelope := randomEnvelope(rng)
				e := want.take(func(e *entry) bool { return e.Matches(envelope) })
				if rng.IntN(4) == 0 {
					require.Equal(t, e != nil, queue.Claims(envelope), "seed %d", seed)
				}
				got := queue.Front()
				if got != nil && got.Matches(envelope) && queue.Unclaimed(envelope) {
					queue.PopFront()
				} else {
					got = queue.Take(envelope)
				}
				require.Same(t, e, got, "seed %d", seed)
				if e != nil {
					taken = append(taken, e)
				}
			case n < 9 && len(want) > 0:
				victim := want[rng.IntN(len(want))]
				queue.Remove(want.take(func(e *entry) bool { return e == victim }))
			case len(taken) > 0:
				e := taken.take(func(*entry) bool { return true })
				queue.Restore(e)
				want.add(e)
			}
		}
		require.True(t, slices.Equal(want, queue.All()), "seed %d", seed)
	}
}

func TestMessagesAgreeWithALinearSearch(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var queue Messages[int]
		var want, taken model
		for order := range uint64(1000) {
			switch n := rng.IntN(10); {
			case n < 5:
				e := &entry{Pattern: Pattern{Envelope: randomEnvelope(rng)}, Order: order}
				queue.Add(e)
				want.add(e)
			case n < 9:
				pattern := randomPattern(rng)
				e := want.take(func(e *entry) bool { return pattern.Matches(e.Envelope) })
				require.Same(t, e, queue.Find(&pattern), "seed %d", seed)
				if e != nil {
					queue.Remove(e)
					taken = append(taken, e)
				}
			case len(taken) > 0:
				e := taken.take(func(*entry) bool { return true })
				queue.Add(e)
				want.add(e)
			}
		}
		require.True(t, slices.Equal(want, queue.All()), "seed %d", seed)
	}
}

// BenchmarkBacklog matches one message past a backlog of others.
func BenchmarkBacklog(b *testing.B) {
	for _, backlog := range []uint64{0, 100, 10_000} {
		var receives Receives[int]
		var messages Messages[int]
		for i := range backlog {
			receives.Add(&entry{Pattern: Pattern{Envelope: Envelope{Tag: 16 * (i + 1), Source: i % 2}, Ignore: i % 3}, Order: i})
			messages.Add(&entry{Pattern: Pattern{Envelope: Envelope{Tag: i + 1, Source: 1}}, Order: i})
		}
		e := &entry{Pattern: Pattern{Envelope: Envelope{Source: 1}}, Order: backlog}
		b.Run(fmt.Sprint("posted=", backlog), func(b *testing.B) {
			for b.Loop() {
				receives.Add(e)
				receives.Take(e.Envelope)
			}
		})
		b.Run(fmt.Sprint("waiting=", backlog), func(b *testing.B) {
			for b.Loop() {
				messages.Add(e)
				messages.Remove(messages.Find(&e.Pattern))
			}
		})
	}
}
