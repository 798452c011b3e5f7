// Collectives measures the collectives beside the same loop in C under MPICH, on
// this machine, and prints a Markdown table of medians.
//
//	go run ./bench/collectives
//	go run ./bench/collectives -ranks 2 -cases training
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
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/bench/internal/stats"
)

// A row is one case, and its figures in microseconds for each contender.
type row struct {
	ranks   int
	name    string // one of those in cases.go
	bytes   int    // of one block
	figures [2][]float64
}

func main() {
	if len(os.Args) == 5 && os.Args[1] == rankVerb {
		runRank(os.Args[2], harness.Must(strconv.Atoi(os.Args[3])), harness.Figure(os.Args[4]))
		return
	}
	cache, _ := os.UserCacheDir() // without one, the default is relative
	prefix := flag.String("mpich", filepath.Join(cache, "weft-mpich"), "the `prefix` at which MPICH is, or is to be installed")
	rounds := flag.Int("rounds", 5, "how many times to take each figure")
	least := flag.Duration("time", 200*time.Millisecond, "the least time over which to take a figure")
	counts := flag.String("ranks", "2,8", "the numbers of ranks to measure")
	cases := flag.String("cases", "basic", "basic, training, or a list from: "+strings.Join(training, ", "))
	harness.Check(harness.Parse(flag.CommandLine, os.Args[1:], "rounds", "time"))
	rows, theirs := rowsFor(*counts, *cases), buildMPICH(*prefix)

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

func rowsFor(counts, cases string) (rows []*row) {
	for word := range strings.SplitSeq(counts, ",") {
		count, err := strconv.Atoi(strings.TrimSpace(word))
		if err != nil || count < 2 {
			harness.Check(fmt.Errorf("-ranks takes numbers from 2 up, not %q", word))
		}
		for _, r := range casesFor(cases) {
			r.ranks = count
			rows = append(rows, &r)
		}
	}
	return rows
}

func casesFor(list string) (rows []row) {
	names := strings.Split(list, ",")
	switch list {
	case "basic":
		return []row{{name: "barrier"}, {name: "allreduce", bytes: 8}, {name: "allreduce", bytes: 1 << 20}}
	case "training":
		names = training
	}
	for _, name := range names {
		if !slices.Contains(training, name) {
			harness.Check(fmt.Errorf("-cases has no %q", name))
		}
		for _, bytes := range []int{8, 64 << 10, 16 << 20} {
			rows = append(rows, row{name: name, bytes: bytes})
		}
	}
	return rows
}

func (r *row) title() string {
	switch {
	case r.bytes == 0:
		return r.name
	case r.bytes < 1<<10:
		return fmt.Sprintf("%s of %d bytes", r.name, r.bytes)
	case r.bytes < 1<<20:
		return fmt.Sprintf("%s of %d KiB", r.name, r.bytes>>10)
	}
	return fmt.Sprintf("%s of %d MiB", r.name, r.bytes>>20)
}
