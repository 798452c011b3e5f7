// Package fuzztest holds what the fuzz targets share. None needs a watchdog, as
// the fuzzer itself fails an input that takes ten seconds.
package fuzztest

import (
	"runtime/metrics"
	"testing"
)

// slack covers the runtime's counting of small objects a span at a time.
const slack = 2 << 20

// LimitAllocation fails the test if the process allocates much more than limit
// bytes between now and the test's end.
func LimitAllocation(t *testing.T, limit int) {
	before := allocated()
	t.Cleanup(func() {
		if spent := allocated() - before; spent > limit+slack {
			t.Errorf("allocated %d bytes, and the limit is %d", spent, limit)
		}
	})
}

func allocated() int {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}

// A Script is an input that is read as a run of choices. Past its end, each is zero.
type Script []byte

// Byte takes the next byte.
func (s *Script) Byte() byte {
	if len(*s) == 0 {
		return 0
	}
	b := (*s)[0]
	*s = (*s)[1:]
	return b
}

// Below takes a number from 0 to n-1, using as few bytes as can hold one.
func (s *Script) Below(n int) int {
	number := 0
	for span := 1; span < n; span <<= 8 {
		number = number<<8 | int(s.Byte())
	}
	return number % n
}

// Bytes takes n bytes, or all that are left.
func (s *Script) Bytes(n int) []byte {
	n = min(n, len(*s))
	b := (*s)[:n:n]
	*s = (*s)[n:]
	return b
}

// Pick takes one of the options.
func Pick[T any](s *Script, options ...T) T { return options[s.Below(len(options))] }
