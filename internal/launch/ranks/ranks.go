// Package ranks starts the ranks of a job on this machine, and supervises them.
//
// Each rank inherits a socket on which it is served PMI-1, so no other process can
// read what the ranks exchange, and MPICH's programs run too. Each leads a process
// group. Whatever is in those is killed when the last rank has ended, or when the
// process that started them has, however that happens. This holds from the moment that
// Start returns, or a rank has its first answer.
package ranks

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/launch/pmi"
)

// MaxCount is the most ranks that one job may start here.
const MaxCount = 4096

const (
	// After a failure, the others get settleTime to end by themselves and say why.
	// Then they get SIGTERM, and after killDelay SIGKILL.
	settleTime = 500 * time.Millisecond
	killDelay  = 3 * time.Second
)

// A Spec says what to start.
type Spec struct {
	Count   int
	Program string // found as a shell would
	Args    []string
	Env     []string // nil for this process's; an outer launcher's variables are left out
	Dir     string

	Stdin          io.Reader // for rank 0; the others read nothing
	Stdout, Stderr io.Writer // get whole lines, one Write at a time; nil discards
	Tag            bool      // start each line with its rank

	KeepGoing bool                    // let the others run on after a failure
	CPUs      [][]int                 // by rank, where each may run; nil for anywhere
	Parent    string                  // passed to every rank in private
	Wrap      func(rank int) []string // a command to come before Program
}

// A Failure is a rank that did not exit with status 0.
type Failure struct {
	Rank    int
	Code    int            // as a shell gives it: 128 more than a signal
	Signal  syscall.Signal // zero if it exited
	Aborted bool           // it asked for the whole job to end
}

func (f *Failure) Error() string {
	switch {
	case f.Signal != 0:
		return fmt.Sprintf("rank %d was ended by signal %d (%v)", f.Rank, int(f.Signal), f.Signal)
	case f.Aborted:
		return fmt.Sprintf("rank %d aborted the job with status %d", f.Rank, f.Code)
	}
	return fmt.Sprintf("rank %d exited with status %d", f.Rank, f.Code)
}

// A Job is a set of started ranks. Goroutines may share it.
type Job struct {
	spec   Spec
	server *pmi.Server
	output *output
	ranks  []*rank
	aborts chan *Failure
	done   chan struct{}
	err    error // set before done is closed

	signalling sync.Mutex // keeps Signal from a rank that is being reaped, whose id may be reused
}

// Start starts every rank, or none.
func Start(spec Spec) (*Job, error) {
	if err := spec.check(); err != nil {
		return nil, err
	}
	j := &Job{spec: spec, output: newOutput(spec), aborts: make(chan *Failure, 1), done: make(chan struct{})}
	j.server = pmi.NewServer(spec.Count, spec.Parent, j.abort)
	started := make(chan error)
	go j.run(started)
	if err := <-started; err != nil {
		<-j.done
		return nil, err
	}
	return j, nil
}

func (s Spec) check() error {
	const filesPerRank, spareFiles = 6, 32
	var files unix.Rlimit
	switch need := uint64(s.Count*filesPerRank + spareFiles); {
	case s.Count < 1 || s.Count > MaxCount:
		return fmt.Errorf("a job on one machine has from 1 to %d ranks, not %d", MaxCount, s.Count)
	case s.CPUs != nil && len(s.CPUs) != s.Count:
		return fmt.Errorf("there are %d ranks but CPUs for %d", s.Count, len(s.CPUs))
	case len(s.Parent) > pmi.MaxParent:
		return fmt.Errorf("ranks can be passed %d bytes, not %d", pmi.MaxParent, len(s.Parent))
	case unix.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil && files.Cur < need:
		return fmt.Errorf("%d ranks need %d open files, and the limit is %d: raise it with ulimit -n", s.Count, need, files.Cur)
	case s.Dir != "":
		if _, err := os.Stat(s.Dir + "/."); err != nil { // or the error would name the program
			return fmt.Errorf("the ranks' directory: %w", err)
		}
	}
	return nil
}

// Done is closed once every rank has ended and its output is written.
func (j *Job) Done() <-chan struct{} { return j.done }

// Wait waits for Done. The error holds the first [Failure], and any failure to
// write the output.
func (j *Job) Wait() error {
	<-j.done
	return j.err
}

// Signal sends a signal to the ranks that are running and to what they started,
// and reports whether there were any.
func (j *Job) Signal(signal syscall.Signal) (running bool) {
	j.signalling.Lock()
	defer j.signalling.Unlock()
	for _, r := range j.ranks {
		if !r.reaped {
			_ = unix.Kill(-r.pid, signal) // fails only if it has just ended
			running = true
		}
	}
	return running
}

func (j *Job) abort(rank, code int) {
	code &= 0xff
	if code == 0 {
		code = 1
	}
	select {
	case j.aborts <- &Failure{Rank: rank, Code: code, Aborted: true}:
	default:
	}
}

// run starts and supervises the ranks. It keeps to one thread, since the kernel kills a rank when
// the thread that started it ends.
func (j *Job) run(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(j.done)
	err := j.startAll()
	if err != nil {
		j.Signal(unix.SIGKILL)
	}
	started <- err
	failure := j.supervise()
	for _, r := range j.ranks {
		r.killer.kill()
	}
	j.err = j.output.finish()
	if failure != nil {
		j.err = errors.Join(failure, j.err)
	}
}

// supervise waits for every rank, and returns the first failure.
func (j *Job) supervise() (first *Failure) {
	ended := make(chan *Failure)
	for _, r := range j.ranks {
		go func() { ended <- j.reap(r) }()
	}
	var settled, graceOver <-chan time.Time
	ending := !j.spec.KeepGoing
	for running := len(j.ranks); running > 0; {
		var failure *Failure
		select {
		case failure = <-ended:
			running--
		case failure = <-j.aborts:
			if !ending {
				ending, settled = true, time.After(settleTime)
			}
		case <-settled:
			settled = nil
			if ending {
				j.Signal(unix.SIGTERM)
				j.Signal(unix.SIGCONT)
				graceOver = time.After(killDelay)
			}
		case <-graceOver:
			j.Signal(unix.SIGKILL)
		}
		switch {
		case failure == nil:
		case first == nil:
			first, settled = failure, time.After(settleTime)
		case settled != nil && failure.Signal != 0 && first.Signal == 0 && !first.Aborted:
			// A rank's sockets close before it can be reaped, so those who fail for
			// losing a crashed one may be seen first.
			first = failure
		}
	}
	return first
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // nothing is buffered, and a nil file only says so
	}
}
