// Startup times whole jobs on this machine: the ranks start, join, pass a message
// round a ring, hold a barrier and exit. It also reads each rank's own memory.
//
//	go run ./bench/startup 100 1000
package main

import (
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

	"github.com/weft-fabric/weft/bench/internal/harness"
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
	if slices.Equal(os.Args[1:], []string{rankArgument}) {
		runRank()
		return
	}
	if len(os.Args) < 2 {
		harness.Check(errors.New("give the sizes of job to time, such as 100 1000"))
	}
	fmt.Println("| Ranks | All started | All joined | Ring and barrier done | All exited | CPU a rank | Own memory, median | Most |")
	fmt.Println("|---|---|---|---|---|---|---|---|")
	for _, text := range os.Args[1:] {
		measure(harness.Must(strconv.Atoi(text)))
	}
}

func measure(size int) {
	start, cpuBefore := time.Now(), childrenCPU()
	out := harness.RunRanks(size, nil, rankArgument)
	total, cpu := time.Since(start), childrenCPU()-cpuBefore

	var began, joined, passed time.Duration
	var own []int
	for reports := json.NewDecoder(strings.NewReader(out)); len(own) < size; {
		var r report
		harness.Check(reports.Decode(&r))
		began, joined, passed = max(began, r.Began.Sub(start)), max(joined, r.Joined.Sub(start)), max(passed, r.Passed.Sub(start))
		own = append(own, r.OwnKB)
	}
	slices.Sort(own)
	fmt.Printf("| %d | %.2f s | %.2f s | %.2f s | %.2f s | %.1f ms | %.1f MB | %.1f MB |\n",
		size, began.Seconds(), joined.Seconds(), passed.Seconds(), total.Seconds(),
		cpu.Seconds()*1e3/float64(size), megabytes(own[size/2]), megabytes(own[size-1]))
}

func megabytes(kB int) float64 { return float64(kB) * 1024 / 1e6 }

func childrenCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage) // fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func runRank() {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	r := report{Began: time.Now()}
	world := harness.Must(job.Join(ctx, job.Config{}))
	r.Joined = time.Now()
	passRound(ctx, world)
	harness.Check(world.Barrier(ctx))
	r.Passed = time.Now()
	r.OwnKB = harness.Must(ownMemory())
	harness.Check(json.NewEncoder(os.Stdout).Encode(r))
	harness.Check(world.Close())
}

// passRound sends one message from rank 0 through every rank and back. Each adds a byte.
func passRound(ctx context.Context, g *job.Group) {
	rank, size := g.Rank(), g.Size()
	next, previous := (rank+1)%size, (rank+size-1)%size
	message := make([]byte, size)
	if rank == 0 {
		harness.Check(g.Send(ctx, next, 0, message[:1]))
	}
	passed := harness.Must(g.Recv(ctx, previous, 0, message)).Len
	if passed != previous+1 {
		harness.Check(fmt.Errorf("rank %d got a message that had passed %d ranks", rank, passed))
	}
	if rank != 0 {
		harness.Check(g.Send(ctx, next, 0, message[:passed+1]))
	}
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
