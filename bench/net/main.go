// Net measures a fabricnet stream beside loopback TCP, a Unix socket and plain messages,
// between two processes, and prints a Markdown table of medians.
//
//	go run ./bench/net        # the kernel places both processes
//	go run ./bench/net -pin   # each has one core, and so GOMAXPROCS=1
//
// They take turns within every round, so that a change in the machine's load
// reaches all. FI_PROVIDER=tcp measures streams without shared memory.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/bench/internal/pair"
	"github.com/weft-fabric/weft/bench/internal/stats"
)

func main() { harness.Check(run(os.Args[1:], os.Stdout)) }

func run(args []string, out io.Writer) error {
	flags := flag.NewFlagSet("net", flag.ExitOnError)
	rounds := flags.Int("rounds", 7, "how many times to take each figure")
	scale := flags.Float64("scale", 1, "a factor on the length of each run")
	pin := flags.Bool("pin", false, "give each process a core of its own")
	harness.Check(harness.Parse(flags, args, "rounds", "scale"))

	switch pair.Side() {
	case pair.Server:
		return serve(os.Stdin, out, *rounds, *scale)
	case pair.Client:
		return measure(os.Stdin, out, *rounds, *scale)
	}
	return pair.Launch(args, *pin, out)
}

// A workload is one row of the table. With no read size, it is round trips.
type workload struct {
	title              string
	write, read, count int
}

const kib, mib = 1 << 10, 1 << 20

var workloads = []workload{
	{"64 B round trip (µs)", 64, 0, 30_000},
	{"4 KiB round trip (µs)", 4 * kib, 0, 20_000},
	{"1 MiB writes and reads (GB/s)", mib, mib, 1500},
	{"1 MiB writes, 32 KiB reads (GB/s)", mib, 32 * kib, 1500},
	{"128 KiB writes and reads (GB/s)", 128 * kib, 128 * kib, 10_000},
	{"32 KiB writes and reads (GB/s)", 32 * kib, 32 * kib, 40_000},
}

// A row is a workload's seconds per write, by round. Only round trips are also made of plain messages.
type row struct{ weft, tcp, unix, messages []float64 }

func table(rows []row, medium string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "| Case | Weft on %s | Loopback TCP | Unix socket | Times as fast as the better | Plain messages | ÷ those |\n", medium)
	text.WriteString("|---|--:|--:|--:|--:|--:|--:|\n")
	for i, w := range workloads {
		weft, tcp, unix := stats.Median(rows[i].weft), stats.Median(rows[i].tcp), stats.Median(rows[i].unix)
		fmt.Fprintf(&text, "| %s | %.2f | %.2f | %.2f | %.2f× |", w.title, w.figure(weft), w.figure(tcp), w.figure(unix), min(tcp, unix)/weft)
		if w.read > 0 {
			text.WriteString(" | |\n")
			continue
		}
		plain := stats.Median(rows[i].messages)
		fmt.Fprintf(&text, " %.2f | %.2f× |\n", w.figure(plain), weft/plain)
	}
	return text.String()
}

func (w workload) figure(seconds float64) float64 {
	if w.read == 0 {
		return seconds * 1e6
	}
	return float64(w.write) / seconds / 1e9
}
