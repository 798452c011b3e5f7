package main

import (
	"slices"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/internal/setting/bytesize"
)

// A contender is a library under test, by its name in the peer script.
type contender string

const (
	weft      contender = "weft"
	libfabric contender = "libfabric"
	ucx       contender = "ucx"
	floor     contender = "floor"
)

var (
	contenders = []contender{weft, libfabric, ucx, floor}
	allMedia   = []string{"shm", "tcp"}
)

type metric int

const (
	latency   metric = iota // measured in microseconds
	rate                    // measured in messages a second
	bandwidth               // likewise, and shown in bytes
)

type benchCase struct {
	name, title string
	test        string // as weft bench and the peer script name it
	metric      metric
	size        int
	shm, tcp    int // messages that take the peers most of a second
	rotate      bool
}

var headline = []benchCase{
	{"lat8", "8 B latency (µs)", "lat", latency, 8, 1_500_000, 30_000, false},
	{"lat4k", "4 KiB latency (µs)", "lat", latency, 4 << 10, 250_000, 25_000, false},
	{"lat64k", "64 KiB latency (µs)", "lat", latency, 64 << 10, 40_000, 8_000, false},
	{"rate8", "8 B rate, 64 in flight (M msg/s)", "bw", rate, 8, 6_400_000, 96_000, false},
	{"bw512", "512 B bandwidth (GB/s)", "bw", bandwidth, 512, 3_200_000, 64_000, false},
	{"bw1k", "1 KiB bandwidth (GB/s)", "bw", bandwidth, 1 << 10, 3_200_000, 64_000, false},
	{"bw2k", "2 KiB bandwidth (GB/s)", "bw", bandwidth, 2 << 10, 1_600_000, 64_000, false},
	{"bw1m", "1 MiB bandwidth (GB/s)", "bw", bandwidth, 1 << 20, 6_400, 1_280, false},
	{"read1m", "1 MiB reads of heap memory (GB/s)", "read", bandwidth, 1 << 20, 3_200, 1_280, false},
	{"write1m", "1 MiB writes to heap memory (GB/s)", "write", bandwidth, 1 << 20, 3_200, 1_280, false},
}

var rotating = []benchCase{
	{"cold8", "8 B latency (µs)", "lat", latency, 8, 1_000_000, 30_000, true},
	{"cold4k", "4 KiB latency (µs)", "lat", latency, 4 << 10, 200_000, 25_000, true},
	{"cold64k", "64 KiB latency (µs)", "lat", latency, 64 << 10, 20_000, 8_000, true},
	{"cold1m", "1 MiB latency (µs)", "lat", latency, 1 << 20, 1_500, 600, true},
	{"coldrate8", "8 B rate (M msg/s)", "bw", rate, 8, 6_400_000, 96_000, true},
	{"coldbw64k", "64 KiB bandwidth (GB/s)", "bw", bandwidth, 64 << 10, 32_000, 12_800, true},
	{"coldbw1m", "1 MiB bandwidth (GB/s)", "bw", bandwidth, 1 << 20, 1_920, 1_280, true},
}

var allCases = slices.Concat(headline, rotating)

const (
	window      = 64
	largestSize = 64 << 20
)

// sweep is latency and bandwidth at every power of two, each size's pair together.
func sweep() (cases []benchCase) {
	for size := 1; size <= largestSize; size *= 2 {
		fill := func(nanoseconds, bytesPerNanosecond int) int { return 4e8 / (nanoseconds + size/bytesPerNanosecond) }
		name := bytesize.Format(size)
		cases = append(cases,
			benchCase{name: name, test: "lat", metric: latency, size: size, shm: fill(400, 3), tcp: fill(20_000, 1)},
			benchCase{name: name, test: "bw", metric: bandwidth, size: size, shm: fill(70, 8), tcp: fill(8_000, 2)})
	}
	return cases
}

func caseNames() []string {
	var names []string
	for _, c := range allCases {
		names = append(names, c.name)
	}
	return names
}

// A row is the rounds of one case, on one medium and placement of the cores.
type row struct {
	benchCase
	medium  string
	cores   placement
	figures map[contender][]float64
}

func chooseCases(list string) (cases []benchCase, err error) {
	names, err := harness.Choose("case", list, caseNames())
	for _, name := range names {
		cases = append(cases, allCases[slices.Index(caseNames(), name)])
	}
	return cases, err
}

func rowsOf(media []string, cases []benchCase) (rows []row) {
	for _, medium := range media {
		for _, c := range cases {
			rows = append(rows, row{c, medium, near, map[contender][]float64{}})
		}
	}
	return rows
}

func (r row) contenders() []contender {
	switch {
	case r.test == "read" || r.test == "write":
		return []contender{weft, ucx}
	case r.title == "": // in the sweep
		return []contender{weft, libfabric, ucx}
	}
	return contenders
}

func (r row) messages(who contender, scale float64) int {
	n := r.shm
	if r.medium == "tcp" {
		n = r.tcp
		if r.test == "bw" && r.size <= 1<<10 && (who == weft || who == floor) {
			n *= 10 // these batch small writes, and would be done too soon to time
		}
	}
	const fewest = 4
	n = max(fewest, int(scale*float64(n)))
	if n > window {
		n -= n % window
	}
	return n
}
