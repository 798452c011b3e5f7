// Collectives measures barrier and allreduce beside the same loop in C under MPICH, on
// this machine, and prints a Markdown table of medians.
//
//	go run ./bench/collectives
//
// It needs gcc, and micromamba to install MPICH unless -mpich names a prefix that has
// it. The two take turns within every round, so that a change in the machine's load
// reaches both. Ranks are bound to a CPU each if there are enough.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/bench/internal/stats"
)

// A row is one case, and its figures in microseconds for each contender.
type row struct {
	ranks   int
	bytes   int // summed as float64s; zero for a barrier
	figures [2][]float64
}

func main() {
	if len(os.Args) == 4 && os.Args[1] == rankVerb {
		runRank(harness.Must(strconv.Atoi(os.Args[2])), harness.Figure(os.Args[3]))
		return
	}
	cache, _ := os.UserCacheDir() // without one, the default is relative
	prefix := flag.String("mpich", filepath.Join(cache, "weft-mpich"), "the `prefix` at which MPICH is, or is to be installed")
	rounds := flag.Int("rounds", 5, "how many times to take each figure")
	least := flag.Duration("time", 200*time.Millisecond, "the least time over which to take a figure")
	counts := flag.String("ranks", "2,8", "the numbers of ranks to measure")
	harness.Check(harness.Parse(flag.CommandLine, os.Args[1:], "rounds", "time"))
	rows, theirs := rowsFor(*counts), buildMPICH(*prefix)

	contenders := [2]func(*row, time.Duration) float64{measureWeft, theirs.measure}
	for round := range *rounds {
		fmt.Fprintf(os.Stderr, "round %d of %d\n", round+1, *rounds)
		for _, r := range rows {
			for turn := range contenders {
				who := (round + turn) % len(contenders) // nobody always goes first
				r.figures[who] = append(r.figures[who], contenders[who](r, *least))
			}
		}
	}
	fmt.Println("| Ranks | Collective | Weft, µs | MPICH, µs | Weft ÷ MPICH |\n|--:|---|--:|--:|--:|")
	for _, r := range rows {
		ours, theirs := stats.Median(r.figures[0]), stats.Median(r.figures[1])
		fmt.Printf("| %d | %s | %.2f | %.2f | %.3g× |\n", r.ranks, r.title(), ours, theirs, ours/theirs)
	}
	fmt.Println("\nMedians. Weft is ahead where the ratio is below 1.")
}

func rowsFor(counts string) (rows []*row) {
	for word := range strings.SplitSeq(counts, ",") {
		count, err := strconv.Atoi(strings.TrimSpace(word))
		if err != nil || count < 2 {
			harness.Check(fmt.Errorf("-ranks takes numbers from 2 up, not %q", word))
		}
		for _, bytes := range []int{0, 8, 1 << 20} {
			rows = append(rows, &row{ranks: count, bytes: bytes})
		}
	}
	return rows
}

func (r *row) title() string {
	switch {
	case r.bytes == 0:
		return "barrier"
	case r.bytes < 1<<20:
		return fmt.Sprintf("allreduce of %d bytes", r.bytes)
	}
	return fmt.Sprintf("allreduce of %d MiB", r.bytes>>20)
}
