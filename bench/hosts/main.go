// Hosts measures what a program gets from Weft between two lab hosts, with default
// settings and unpinned processes, beside plain sockets and crypto/tls. It prints a Markdown table of
// medians for each case, and needs what scripts/lab needs, and a quiet machine.
//
//	sudo go run ./bench/hosts
//	sudo go run ./bench/hosts -cases capped,veth -rounds 7 -profile /tmp/profiles
//
// The contenders take turns within every round, so that a change in the machine's load
// reaches them all. A GB is 10⁹ bytes, and CPU time for each is that of both processes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

type settings struct {
	rounds, peers       int
	seconds             float64
	warmup              time.Duration
	flowCap, profileDir string
}

func (s settings) span() time.Duration { return time.Duration(s.seconds * float64(time.Second)) }

func main() {
	lab.Serve()
	harness.Check(run())
}

func run() error {
	var all []string
	for _, c := range cases {
		all = append(all, c.name)
	}
	var s settings
	names := flag.String("cases", strings.Join(all, ","), "the cases to run")
	flag.IntVar(&s.rounds, "rounds", 3, "how many times to take each figure")
	flag.Float64Var(&s.seconds, "seconds", 0.8, "how long each contender is timed in each round")
	flag.DurationVar(&s.warmup, "warmup", 300*time.Millisecond, "how long it runs before that")
	flag.StringVar(&s.flowCap, "flow-cap", "200mbit", "the `rate` of each flow in the capped case")
	flag.IntVar(&s.peers, "peers", 4000, "the number of peers in the idle case")
	flag.StringVar(&s.profileDir, "profile", "", "a `directory` for the CPU profile of each Weft process")
	harness.Check(harness.Parse(flag.CommandLine, os.Args[1:], "rounds", "seconds", "peers"))
	chosen := harness.Must(harness.Choose("case", *names, all))
	if s.profileDir != "" {
		harness.Check(os.MkdirAll(s.profileDir, 0o777))
	}

	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var failures error
	for _, c := range cases {
		if !slices.Contains(chosen, c.name) || interrupted.Err() != nil {
			continue
		}
		fmt.Printf("\n### %s: %s\n\n", c.name, c.title)
		t := &runner{settings: s, name: c.name, interrupted: interrupted.Done()}
		t.Run(func() { c.measure(t) })
		if t.Failed() {
			failures = errors.Join(failures, fmt.Errorf("%s failed", c.name))
		}
	}
	return errors.Join(failures, interrupted.Err())
}
