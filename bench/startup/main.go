// Startup times whole jobs on this machine: the ranks start, join, pass a message
// round a ring, hold a barrier and exit. It also reads each rank's own memory.
//
//	go run ./bench/startup 100 1000
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/internal/ranks"
	"github.com/weft-fabric/weft/job"
)

const (
	rankArgument = "rank"
	timeout      = 5 * time.Minute
)

// A report is what one rank measured.
type report struct {
	Began, Joined, Passed time.Time
	OwnKB                 int // its private pages, and its share of shared memory
}

func main() {
	run := measureAll
	if slices.Equal(os.Args[1:], []string{rankArgument}) {
		run = runRank
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "startup:", err)
		os.Exit(1)
	}
}

func measureAll() error {
	if len(os.Args) < 2 {
		return errors.New("give the sizes of job to time, such as 100 1000")
	}
	fmt.Println("| Ranks | All started | All joined | Ring and barrier done | All exited | CPU a rank | Own memory, median | Most |")
	fmt.Println("|---|---|---|---|---|---|---|---|")
	for _, text := range os.Args[1:] {
		size, err := strconv.Atoi(text)
		if err != nil {
			return fmt.Errorf("%q is not a number of ranks", text)
		}
		if err := measure(size); err != nil {
			return err
		}
	}
	return nil
}

func measure(size int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var out bytes.Buffer
	start, cpuBefore := time.Now(), childrenCPU()
	started, err := ranks.Start(ranks.Spec{
		Count: size, Program: self, Args: []string{rankArgument},
		Env: append(os.Environ(), "FI_TCP_IFACE=lo"), Stdout: &out, Stderr: os.Stderr,
	})
	if err == nil {
		err = started.Wait()
	}
	if err != nil {
		return err
	}
	total, cpu := time.Since(start), childrenCPU()-cpuBefore

	var began, joined, passed time.Duration
	var own []int
	for reports := json.NewDecoder(&out); len(own) < size; {
		var r report
		if err := reports.Decode(&r); err != nil {
			return fmt.Errorf("after %d ranks' reports: %w", len(own), err)
		}
		began, joined, passed = max(began, r.Began.Sub(start)), max(joined, r.Joined.Sub(start)), max(passed, r.Passed.Sub(start))
		own = append(own, r.OwnKB)
	}
	slices.Sort(own)
	fmt.Printf("| %d | %.2f s | %.2f s | %.2f s | %.2f s | %.1f ms | %.1f MB | %.1f MB |\n",
		size, began.Seconds(), joined.Seconds(), passed.Seconds(), total.Seconds(),
		cpu.Seconds()*1e3/float64(size), megabytes(own[size/2]), megabytes(own[size-1]))
	return nil
}

func megabytes(kB int) float64 { return float64(kB) * 1024 / 1e6 }

func childrenCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage) // fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func runRank() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	r := report{Began: time.Now()}
	world, err := job.Join(ctx, job.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, world.Close()) }()
	r.Joined = time.Now()
	if err := passRound(ctx, world); err != nil {
		return err
	}
	if err := world.Barrier(ctx); err != nil {
		return err
	}
	r.Passed = time.Now()
	r.OwnKB, err = ownMemory()
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}

// passRound sends one message from rank 0 through every rank and back. Each adds a byte.
func passRound(ctx context.Context, g *job.Group) error {
	rank, size := g.Rank(), g.Size()
	next, previous := (rank+1)%size, (rank+size-1)%size
	message := make([]byte, size)
	if rank == 0 {
		if err := g.Send(ctx, next, 0, message[:1]); err != nil {
			return err
		}
	}
	status, err := g.Recv(ctx, previous, 0, message)
	switch {
	case err != nil:
		return err
	case status.Len != previous+1:
		return fmt.Errorf("rank %d got a message that had passed %d ranks", rank, status.Len)
	case rank == 0:
		return nil
	}
	return g.Send(ctx, next, 0, message[:status.Len+1])
}

// ownMemory leaves out the program's text, which all the ranks share.
func ownMemory() (kB int, _ error) {
	rollup, err := os.ReadFile("/proc/self/smaps_rollup")
	for line := range strings.Lines(string(rollup)) {
		var name string
		var size int
		if _, err := fmt.Sscan(line, &name, &size); err == nil && (name == "Pss_Anon:" || name == "Pss_Shmem:") {
			kB += size
		}
	}
	if err == nil && kB == 0 {
		err = errors.New("this kernel does not give Pss_Anon in smaps_rollup")
	}
	return kB, err
}
