package doctor

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/setting"
)

const (
	probeTimeout = 20 * time.Second
	probeSize    = 1 << 20
)

// directCopy has two processes exchange a large message over shm. They are
// siblings, as ranks are, because Yama lets a parent read its own child.
func directCopy(ctx context.Context, prober func(context.Context) *exec.Cmd) Finding {
	const disable = "FI_SHM_DISABLE_CMA"
	disabled, _ := setting.ParseBool(setting.Tidy(os.Getenv(disable)))
	refusal, err := runProbes(ctx, prober)
	switch {
	case errors.Is(err, errKilledByFilter):
		return checkDirectCopy.found(Error, "a seccomp filter kills a process that uses shm").
			mend("allow process_vm_readv and process_vm_writev in the filter, or set %s=1", disable)
	case err != nil:
		return checkDirectCopy.found(Error, "two processes cannot exchange a message over shm: %v", err).
			mend("remove that cause, or leave shm out with FI_PROVIDER=^shm")
	case disabled:
		return checkDirectCopy.found(Note, "%s turns direct copies off, so large messages are copied twice", disable).mend("unset it")
	case refusal != "":
		return checkDirectCopy.found(Warning, "one process may not read another's memory (%s), so large messages are copied twice", refusal).
			mend("%s", allowDirectCopy(refusal))
	}
	return checkDirectCopy.found(OK, "two processes copied straight from each other's memory")
}

func allowDirectCopy(refusal string) string {
	if strings.Contains(refusal, syscall.ENOSYS.Error()) {
		return "use a kernel or sandbox that has process_vm_readv, and a seccomp filter that allows it"
	}
	var mends []string
	switch scope, _ := sysctl("kernel/yama/ptrace_scope"); scope {
	case 1, 2:
		mends = append(mends, "sysctl -w kernel.yama.ptrace_scope=0")
	case 3:
		mends = append(mends, "boot with kernel.yama.ptrace_scope=0, since it cannot be lowered from 3")
	}
	if strings.Contains(attribute("/proc/self/status"), "Seccomp:\t2") {
		mends = append(mends, "allow process_vm_readv and process_vm_writev in the seccomp filter (in Docker, --cap-add SYS_PTRACE)")
	}
	if len(mends) == 0 {
		return "let SELinux or AppArmor allow ptrace between ranks, on a kernel with CONFIG_CROSS_MEMORY_ATTACH"
	}
	return strings.Join(mends, ", and ")
}

var errKilledByFilter = errors.New("killed by SIGSYS")

// runProbes joins two probes' inputs and outputs crosswise, and returns why
// either could not copy directly.
func runProbes(ctx context.Context, prober func(context.Context) *exec.Cmd) (refusal string, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	probes := [2]*exec.Cmd{prober(ctx), prober(ctx)}
	var logs [2]bytes.Buffer
	for i, probe := range probes {
		from, to, err := os.Pipe()
		if err != nil {
			return "", err
		}
		defer from.Close()
		defer to.Close()
		probe.Stdout, probes[1-i].Stdin, probe.Stderr = to, from, &logs[i]
	}
	outcomes := make(chan error, len(probes))
	for i, probe := range probes {
		go func() { outcomes <- probeFailure(probe.Run(), &logs[i]) }()
	}
	// The first failure causes the second, unless a filter's is seen late.
	for range probes {
		outcome := <-outcomes
		if err == nil || errors.Is(outcome, errKilledByFilter) {
			err = outcome
		}
		if err != nil {
			defer time.AfterFunc(time.Second, cancel).Stop()
		}
	}
	return refusalIn(logs[0].String() + logs[1].String()), err
}

func probeFailure(err error, log *bytes.Buffer) error {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	// Go turns the SIGSYS of a filter that traps into a crash.
	if exit.Sys().(syscall.WaitStatus).Signal() == syscall.SIGSYS || strings.Contains(log.String(), "SIGSYS") {
		return errKilledByFilter
	}
	text := strings.TrimSpace(log.String())
	if text == "" {
		return err
	}
	return errors.New(text[strings.LastIndexByte(text, '\n')+1:])
}

// refusalIn finds the warning that shm logs when it falls back to two copies.
func refusalIn(log string) string {
	for line := range strings.Lines(log) {
		var record struct{ Msg, Reason string }
		if json.Unmarshal([]byte(line), &record) == nil && strings.Contains(record.Msg, "direct copies") {
			return record.Reason
		}
	}
	return ""
}

// Probe is one of the two processes that [Examine] starts. It writes its address
// to out, reads the other's from in, and writes shm's warnings to log.
func Probe(ctx context.Context, in io.Reader, out, log io.Writer) (err error) {
	endpoint, err := fabric.Open(fabric.Config{
		Provider: "shm", LogProviders: "shm",
		Logger: slog.New(slog.NewJSONHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, endpoint.Close()) }()
	if _, err := fmt.Fprintln(out, endpoint.Addr().Token()); err != nil {
		return err
	}
	token, err := bufio.NewReader(in).ReadString('\n')
	if err != nil {
		return fmt.Errorf("read the other probe's address: %w", err)
	}
	peer, err := dial(ctx, endpoint, token)
	if err != nil {
		return err
	}
	ours, theirs := bytes.Repeat([]byte("weft"), probeSize/4), make([]byte, probeSize)
	if _, err := exchange(ctx, peer, ours, theirs); err != nil {
		return err
	}
	if !bytes.Equal(ours, theirs) {
		return errors.New("the message arrived damaged")
	}
	return nil
}
