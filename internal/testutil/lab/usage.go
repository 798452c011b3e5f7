package lab

import (
	"context"
	"os"
	"runtime/pprof"
	"time"

	"golang.org/x/sys/unix"
)

// Usage is what a process has done since it started.
type Usage struct {
	At       time.Time
	CPU      time.Duration // user and system
	Received int64         // the sum of what its roles passed to [Rank.CountReceived]
}

// CountReceived adds to the process's [Usage].
func (r *Rank) CountReceived(bytes int) { r.received.Add(int64(bytes)) }

// Usage takes a snapshot.
func (p *Process) Usage() Usage {
	p.t.Helper()
	return readUsage.Run(p, None{})
}

var readUsage = NewRole("read usage", func(_ context.Context, r *Rank, _ None) (Usage, error) {
	var used unix.Rusage
	err := unix.Getrusage(unix.RUSAGE_SELF, &used)
	return Usage{time.Now(), time.Duration(used.Utime.Nano() + used.Stime.Nano()), r.received.Load()}, err
})

// Profile writes a CPU profile of the process to a file, from now until T's cleanup.
func (p *Process) Profile(path string) {
	p.t.Helper()
	call := profile.Start(p, path)
	call.AwaitStep()
	p.t.Cleanup(func() {
		call.Cancel()
		call.Wait()
	})
}

var profile = NewTask("profile", func(ctx context.Context, r *Rank, path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	r.Step()
	<-ctx.Done()
	return nil
})
