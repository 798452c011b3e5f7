package fabrictest_test

import (
	"bytes"
	"io"
	"iter"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/childconn"
	"github.com/weft-fabric/weft/providers/shm"
	"github.com/weft-fabric/weft/providers/tcp"
)

// flawVariable makes the test binary a far process, and names the flaw that it has.
const flawVariable = "FABRICTEST_FLAW"

func TestMain(m *testing.M) {
	name, far := os.LookupEnv(flawVariable)
	if !far {
		m.Run()
		return
	}
	flaws := farFlaws()
	conn, err := childconn.ToParent()
	if err == nil {
		err = fabrictest.Serve(&flaws[slices.IndexFunc(flaws, func(f flaw) bool { return f.name == name })].brokenProvider, conn)
	}
	if err != nil {
		panic(err)
	}
}

// farFlaws are in the far process alone. The near one has the correct provider.
func farFlaws() []flaw {
	sockets, memory := tcp.Provider{Interface: "lo"}, shm.Provider{}
	corrupting := brokenProvider{Provider: memory, sink: onFrame(func(s provider.Sink, _ int, head *provider.Head, body []byte) {
		if len(body) > 1000 {
			body[1000] ^= 1
		}
		s.Frame(head, body)
	})}
	signalling := func(signal syscall.Signal) brokenProvider {
		return brokenProvider{Provider: sockets, sink: onFrame(func(provider.Sink, int, *provider.Head, []byte) {
			_ = syscall.Kill(os.Getpid(), signal) // if it fails, so does the test
		})}
	}
	leaking := brokenProvider{Provider: sockets, open: func() { _, _ = unix.Eventfd(0, 0) }} // likewise
	flaws := []flaw{
		{"corrupts a frame", "frames/unchanged", "differs at byte 1000", corrupting},
		{"corrupts a message", "delivery/sizes", "differs at byte 1000", corrupting},
		{"corrupts a stream", "delivery/order", "in the far process: receiving message", corrupting},
		{"corrupts a region", "access/sizes", "not the region's", corrupting},
		{"corrupts under faults", "failover/storm", "differs at byte 1000", brokenProvider{Provider: sockets, sink: corrupting.sink}},
		{"keeps the caller's buffer", "frames/unchanged", "differs at byte", brokenProvider{
			Provider: sockets, conn: func(c provider.Conn) provider.Conn { return &keepsBuffer{Conn: c} },
		}},
		{"calls back from Arm", "poll/only-inside", "called outside Poll", brokenProvider{Provider: sockets, arm: func(p provider.Port) (int, bool) {
			p.Poll(true)
			return p.Arm()
		}}},
		{"never wakes", "wake/every-event", "asleep: gave up", brokenProvider{Provider: sockets, arm: func(provider.Port) (int, bool) { return -1, true }}},
		{"takes a hang-up for an exit", "conn/not-gone", "wraps ErrGone", brokenProvider{
			Provider: sockets, sink: func(s provider.Sink) provider.Sink { return alwaysGone{s} },
		}},
		{"writes after CopyDone", "direct/read", "written after its operation had ended", brokenProvider{
			Provider: memory, conn: func(c provider.Conn) provider.Conn { return &lateWriter{directConn: c.(directConn)} },
		}},
		{"leaks", "port/close-frees", "the far process's descriptor", leaking},
		{"leaks to children", "port/close-on-exec", "would be inherited", leaking},
		{"repeats a rail", "port/rails", "in the far process: two rails have", brokenProvider{
			Provider: sockets, rails: func(r []provider.Rail) []provider.Rail { return slices.Concat(r, r) },
		}},
		{"allocates", "guest/no-allocation", "in the far process: 100 exchanges", brokenProvider{
			Provider: sockets, sink: onFrame(func(s provider.Sink, _ int, head *provider.Head, body []byte) { s.Frame(head, bytes.Clone(body)) }),
		}},
		{"panics", "dial/up", "in the far process: panic: no device", brokenProvider{Provider: sockets, open: func() { panic("no device") }}},
		{"blocks", "dial/up", "and in the far process:\ngoroutine", brokenProvider{Provider: sockets, open: func() { select {} }}},
		{"dies", "delivery/", "", signalling(syscall.SIGKILL)},
		{"stops", "delivery/", "it has been silent for 3s", signalling(syscall.SIGSTOP)},
	}
	return append(flaws, slices.DeleteFunc(optionalFlaws(), func(f flaw) bool {
		return !slices.Contains([]string{"keeps an old Landing", "ignores Reclaim", "reads short"}, f.name)
	})...)
}

// check runs the flaw's rules against a far process that has it.
func (f flaw) check(t *testing.T, options ...fabrictest.Option) iter.Seq[fabrictest.Result] {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), flawVariable+"="+f.name), os.Stderr
	child, err := childconn.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(func() { _ = child.Wait(0) }) // it may be in any state
	return fabrictest.Check(f.brokenProvider.Provider, append(options, fabrictest.Between(child.Conn), fabrictest.Only(f.rule))...)
}

func TestSuiteCatchesFlawsInTheFarProcess(t *testing.T) {
	for _, f := range farFlaws() {
		if f.rule == "delivery/" {
			continue
		}
		t.Run(f.name, func(t *testing.T) {
			var options []fabrictest.Option
			if f.needsDeadline() || f.name == "leaks" {
				options = append(options, fabrictest.Deadline(3*time.Second))
			} else if f.name == "blocks" { // at its first call, so any deadline will do
				options = append(options, fabrictest.Deadline(time.Millisecond))
			}
			if f.needsDeadline() || f.name == "blocks" {
				t.Parallel() // only those that count nothing in this process
			}
			f.mustHaveFailed(t, f.check(t, options...))
		})
	}
}

func TestLosingTheFarProcessFailsOneRuleAndSkipsTheRest(t *testing.T) {
	for _, f := range farFlaws() {
		if f.rule != "delivery/" {
			continue
		}
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			results := slices.Collect(f.check(t, fabrictest.Deadline(3*time.Second)))
			require.ErrorContains(t, results[0].Err, "tcp: lost the far process during delivery/sizes: "+f.says)
			for _, result := range results[1:] {
				assert.Equal(t, "the far process is lost", result.Skipped)
			}
		})
	}
}

func TestBothProcessesNeedTheSameProvider(t *testing.T) {
	near, far := net.Pipe()
	served := make(chan error)
	go func() { served <- fabrictest.Serve(shm.Provider{}, far) }()
	results := slices.Collect(fabrictest.Check(tcp.Provider{Interface: "lo"}, fabrictest.Between(near), fabrictest.Only("dial/up")))
	assert.ErrorContains(t, results[0].Err, `it has the provider "shm", and this process "tcp"`)
	assert.ErrorContains(t, <-served, "lost the near process")
}

func TestServeRefusesAnotherProtocol(t *testing.T) {
	near, far := net.Pipe()
	go func() { _, _ = io.WriteString(near, "GET / HTTP/1.1\r\n\r\n") }() // Serve hangs up on it
	assert.ErrorContains(t, fabrictest.Serve(shm.Provider{}, far), "does not speak the suite's protocol")
}

func TestCheckCannotStartAProcess(t *testing.T) {
	results := slices.Collect(fabrictest.Check(shm.Provider{}, fabrictest.BetweenProcesses()))
	require.Len(t, results, 1)
	assert.ErrorContains(t, results[0].Err, "needs Run")
}
