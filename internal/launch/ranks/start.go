package ranks

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/launch/launcher"
	"github.com/weft-fabric/weft/internal/launch/pmi"
	"github.com/weft-fabric/weft/internal/sys/topology"
)

// pmiFD is the first descriptor after the standard three.
const pmiFD = 3

// A rank is one started process.
type rank struct {
	number int
	pid    int
	cmd    *exec.Cmd
	killer *groupKiller
	socket *os.File      // our end of its PMI connection
	served chan struct{} // closed when that has no more requests
	reaped bool          // guarded by Job.signalling
}

func (j *Job) startAll() error {
	env := j.spec.Env
	if env == nil {
		env = os.Environ()
	}
	env = slices.DeleteFunc(slices.Clone(env), func(setting string) bool {
		variable, _, _ := strings.Cut(setting, "=")
		return launcher.Marks(variable)
	})
	defer setTimerSlack(j.spec.Count)()
	for number := range j.spec.Count {
		if err := j.start(number, env); err != nil {
			return fmt.Errorf("start rank %d: %w", number, err)
		}
	}
	return nil
}

func (j *Job) start(number int, env []string) (err error) {
	cmd := j.command(number, env)
	ours, theirs, errSocket := socketPair()
	stdout, errStdout := j.output.relay(number, j.spec.Stdout)
	stderr, errStderr := j.output.relay(number, j.spec.Stderr)
	defer closeAll(theirs, stdout, stderr)
	cmd.ExtraFiles, cmd.Stdout, cmd.Stderr = []*os.File{theirs}, stdout, stderr
	err = errors.Join(errSocket, errStdout, errStderr)
	if err == nil && number == 0 {
		err = setStdin(cmd, j.spec.Stdin)
	}
	switch {
	case err != nil:
	case j.spec.CPUs != nil:
		err = topology.StartOn(j.spec.CPUs[number], cmd.Start)
	default:
		err = cmd.Start()
	}
	if err != nil {
		closeAll(ours)
		return err
	}
	r := &rank{number: number, pid: cmd.Process.Pid, cmd: cmd, socket: ours, served: make(chan struct{})}
	j.ranks = append(j.ranks, r)
	r.killer, err = newGroupKiller(r.pid) // first, so that it exists before PMI answers the rank
	go func() {
		defer close(r.served)
		j.server.Serve(number, ours)
	}()
	return err
}

func (j *Job) command(number int, env []string) *exec.Cmd {
	argv := append([]string{j.spec.Program}, j.spec.Args...)
	if j.spec.Wrap != nil {
		argv = slices.Concat(j.spec.Wrap(number), argv)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = j.spec.Dir
	cmd.Env = slices.Concat(env, []string{
		pmi.ParentVariable + "=" + pmi.ParentDigest(j.spec.Parent),
		fmt.Sprint("PMI_FD=", pmiFD), fmt.Sprint("PMI_RANK=", number), fmt.Sprint("PMI_SIZE=", j.spec.Count),
		fmt.Sprint("MPI_LOCALRANKID=", number), fmt.Sprint("MPI_LOCALNRANKS=", j.spec.Count),
	})
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd
}

// setStdin gives cmd its input. Unlike exec's own copying, a reader that never ends
// does not hold up the wait for cmd.
func setStdin(cmd *exec.Cmd, input io.Reader) error {
	if file, isFile := input.(*os.File); isFile || input == nil {
		if isFile {
			cmd.Stdin = file
		}
		return nil
	}
	pipe, err := cmd.StdinPipe()
	if err == nil {
		go func() {
			defer pipe.Close()
			_, _ = io.Copy(pipe, input) // the rank need not read it all
		}()
	}
	return err
}

// socketPair returns a connection whose first end suits Go's poller, and whose
// second blocks, as C programs expect.
func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	err = unix.SetNonblock(fds[0], true)
	return os.NewFile(uintptr(fds[0]), "pmi"), os.NewFile(uintptr(fds[1]), "pmi"), err
}

// reap waits for a rank to end, and returns how it failed, if it did.
func (j *Job) reap(r *rank) *Failure {
	for unix.Waitid(unix.P_PID, r.pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
		continue
	}
	j.signalling.Lock()
	r.reaped = true
	j.signalling.Unlock()
	_ = r.cmd.Wait() // the state tells more

	closeAll(r.socket)
	<-r.served
	j.server.Ended(r.number)
	if r.cmd.ProcessState == nil { // something else in this process took its status
		return &Failure{Rank: r.number, Code: 1}
	}
	switch status := r.cmd.ProcessState.Sys().(syscall.WaitStatus); {
	case status.Signaled():
		return &Failure{Rank: r.number, Code: 128 + int(status.Signal()), Signal: status.Signal()}
	case status.ExitStatus() != 0:
		return &Failure{Rank: r.number, Code: status.ExitStatus()}
	}
	return nil
}
