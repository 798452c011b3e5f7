package main

import (
	"fmt"
	"slices"
	"strings"
)

// A contender's name is the one that the peer script knows it by.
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
}

var allCases = []benchCase{
	{"lat8", "8 B latency (µs)", "lat", latency, 8, 1_500_000, 30_000},
	{"lat4k", "4 KiB latency (µs)", "lat", latency, 4 << 10, 250_000, 25_000},
	{"lat64k", "64 KiB latency (µs)", "lat", latency, 64 << 10, 40_000, 8_000},
	{"rate8", "8 B rate, 64 in flight (M msg/s)", "bw", rate, 8, 6_400_000, 96_000},
	{"bw1m", "1 MiB bandwidth (GB/s)", "bw", bandwidth, 1 << 20, 6_400, 1_024},
	{"read1m", "1 MiB reads of heap memory (GB/s)", "read", bandwidth, 1 << 20, 3_200, 1_024},
	{"write1m", "1 MiB writes to heap memory (GB/s)", "write", bandwidth, 1 << 20, 3_200, 1_024},
}

func caseNames() []string {
	var names []string
	for _, c := range allCases {
		names = append(names, c.name)
	}
	return names
}

// A row is one case on one medium.
type row struct {
	benchCase
	medium  string
	figures map[contender][]float64
}

func chooseRows(media, names string) ([]row, error) {
	var rows []row
	for medium := range strings.SplitSeq(media, ",") {
		if !slices.Contains(allMedia, medium) {
			return nil, fmt.Errorf("there is no medium %q; choose from %s", medium, strings.Join(allMedia, ", "))
		}
		for name := range strings.SplitSeq(names, ",") {
			at := slices.Index(caseNames(), name)
			if at < 0 {
				return nil, fmt.Errorf("there is no case %q; choose from %s", name, strings.Join(caseNames(), ", "))
			}
			rows = append(rows, row{allCases[at], medium, map[contender][]float64{}})
		}
	}
	return rows, nil
}

func (r row) contenders() []contender {
	if r.test == "read" || r.test == "write" {
		return []contender{weft, ucx}
	}
	return contenders
}

func (r row) messages(who contender) int {
	switch {
	case r.medium == "shm":
		return r.shm
	case r.metric == rate && (who == weft || who == floor):
		return 10 * r.tcp // these batch small writes, and would be done too soon to time
	default:
		return r.tcp
	}
}
