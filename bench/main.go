// Bench measures Weft beside libfabric, UCX and the floor, and prints a Markdown
// table of medians. The floor is a bare ring for shm and a bare socket for tcp.
//
// Run it with make bench, which builds what it needs. The contenders take turns
// within every round, so that a change in the machine's mood reaches them all.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	var programs programs
	flag.StringVar(&programs.weft, "weft", "bin/weft", "the weft `command`")
	flag.StringVar(&programs.peer, "peer", "bench/peers/peer", "the `script` that runs the others")
	rounds := flag.Int("rounds", 5, "how many times to take each figure")
	media := flag.String("media", strings.Join(allMedia, ","), "the media to measure")
	names := flag.String("cases", strings.Join(caseNames(), ","), "the cases to measure")
	scale := flag.Float64("scale", 1, "a factor on the number of messages in each run")
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("%q is not a flag; see -help", flag.Arg(0))
	}
	if *rounds < 1 || *scale <= 0 {
		return errors.New("-rounds and -scale must be above zero")
	}
	rows, err := chooseRows(*media, *names)
	if err != nil {
		return err
	}

	for round := range *rounds {
		fmt.Fprintf(os.Stderr, "round %d of %d\n", round+1, *rounds)
		for _, r := range rows {
			entered := r.contenders()
			for turn := range entered {
				who := entered[(round+turn)%len(entered)] // nobody always goes first
				figure, err := programs.measure(who, r, max(1, int(*scale*float64(r.messages(who)))))
				if err != nil {
					return fmt.Errorf("%s, %s %s: %w", who, r.medium, r.name, err)
				}
				r.figures[who] = append(r.figures[who], figure)
			}
		}
	}
	_, err = fmt.Print(table(rows))
	return err
}
