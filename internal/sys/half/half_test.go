package half

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"

	"github.com/stretchr/testify/require"
)

// A model works a format out from its definition, in float64.
type model struct {
	format         Format
	fraction, bias int
	infinity, nan  uint16
}

func onEachFormat(t *testing.T, test func(*testing.T, model)) {
	t.Run("bfloat16", func(t *testing.T) { test(t, model{BFloat16, 7, 127, 0x7f80, 0x7fc0}) })
	t.Run("float16", func(t *testing.T) { test(t, model{Float16, 10, 15, 0x7c00, 0x7e00}) })
}

// size takes infinity for the next number after the greatest, as rounding does.
func (m model) size(bits uint16) float64 {
	exponent, fraction := int(bits>>m.fraction), int(bits)%(1<<m.fraction)
	if exponent > 0 {
		fraction += 1 << m.fraction
	}
	return math.Ldexp(float64(fraction), max(exponent, 1)-m.bias-m.fraction)
}

func (m model) value(bits uint16) float64 {
	sign := 1 - 2*float64(bits>>15)
	switch size := bits & 0x7fff; {
	case size > m.infinity:
		return math.NaN()
	case size == m.infinity:
		return math.Inf(int(sign))
	default:
		return math.Copysign(m.size(size), sign)
	}
}

func (m model) round(value float64) uint16 {
	if math.IsNaN(value) {
		return m.nan
	}
	bits := sort.Search(int(m.infinity), func(bits int) bool {
		middle := (m.size(uint16(bits)) + m.size(uint16(bits+1))) / 2
		return math.Abs(value) < middle || math.Abs(value) == middle && bits%2 == 0
	})
	return uint16(bits) | uint16(math.Float64bits(value)>>63<<15)
}

func everyValue() []uint16 {
	all := make([]uint16, 1<<16)
	for i := range all {
		all[i] = uint16(i)
	}
	return all
}

// The tests check both the slice methods, which may use assembly, and the portable code.

func TestWidenIsExactForEveryValue(t *testing.T) {
	onEachFormat(t, func(t *testing.T, m model) {
		wide := make([]float32, 1<<16)
		m.format.Widen(wide, everyValue())
		for _, bits := range everyValue() {
			want := m.value(bits)
			for _, got := range []float64{float64(wide[bits]), float64(m.format.widen(bits))} {
				if math.Float64bits(got) != math.Float64bits(want) && (!math.IsNaN(got) || !math.IsNaN(want)) {
					t.Fatalf("%#04x gives %g, not %g", bits, got, want)
				}
			}
		}
	})
}

func TestRoundAtEveryValueAndAroundEveryTie(t *testing.T) {
	onEachFormat(t, func(t *testing.T, m model) {
		var in []float32
		for _, bits := range []uint32{1, infinity - 1, infinity, infinity + 1, signBit - 1, float16Overflow} {
			in = append(in, math.Float32frombits(bits), math.Float32frombits(bits|signBit))
		}
		for bits := range m.infinity {
			tie := math.Float32bits(float32((m.size(bits) + m.size(bits+1)) / 2))
			for _, near := range []uint32{math.Float32bits(float32(m.size(bits))), tie - 1, tie, tie + 1} {
				in = append(in, math.Float32frombits(near), math.Float32frombits(near|signBit))
			}
		}
		out := make([]uint16, len(in))
		m.format.Round(out, in)
		for i, value := range in {
			if want := m.round(float64(value)); out[i] != want || m.format.round(value) != want {
				t.Fatalf("%g gives %#04x and %#04x, not %#04x", value, out[i], m.format.round(value), want)
			}
		}
	})
}

func TestAddRoundsTheExactSum(t *testing.T) {
	onEachFormat(t, func(t *testing.T, m model) {
		random := rand.New(rand.NewPCG(1, 2))
		for _, partner := range []func(uint16) uint16{
			func(uint16) uint16 { return uint16(random.Uint32()) },
			func(bits uint16) uint16 { return bits + uint16(random.IntN(4<<m.fraction)) },
			func(bits uint16) uint16 { return bits ^ 0x8000 },
		} {
			a, b := everyValue(), everyValue()
			for i := range b {
				b[i] = partner(a[i])
			}
			out, alone := slices.Clone(a), []uint16{0}
			m.format.Add(out, out, b)
			for i := range a {
				m.format.Add(alone, a[i:], b[i:])
				if want := m.round(m.value(a[i]) + m.value(b[i])); out[i] != want || alone[0] != want {
					t.Fatalf("%#04x + %#04x gives %#04x and %#04x, not %#04x", a[i], b[i], out[i], alone[0], want)
				}
			}
		}
	})
}

func TestEveryLengthWritesOnlyItsOwn(t *testing.T) {
	onEachFormat(t, func(t *testing.T, m model) {
		const room = 32
		ones := slices.Repeat([]uint16{m.round(1)}, room)
		for count := range room {
			wide, rounded, sums := make([]float32, room), make([]uint16, room), make([]uint16, room)
			m.format.Widen(wide, ones[:count])
			m.format.Round(rounded, slices.Repeat([]float32{2}, count))
			m.format.Add(sums[:count], ones, ones)
			require.Equal(t, append(slices.Repeat([]float32{1}, count), make([]float32, room-count)...), wide)
			require.Equal(t, append(slices.Repeat([]uint16{m.round(2)}, count), make([]uint16, room-count)...), rounded)
			require.Equal(t, rounded, sums)
		}
	})
}
