package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/cli/bench"
	"github.com/weft-fabric/weft/internal/sys/topology"
)

// measureWithChild starts the receiving side on this host, and measures against it.
func (c *benchCommand) measureWithChild(ctx context.Context, endpoint *fabric.Endpoint, out io.Writer) error {
	childCtx, kill := context.WithCancel(ctx)
	defer kill()
	child := childOf(childCtx, "bench", "--"+flagChild)
	if c.cpuProfile != "" {
		child.Args = append(child.Args, "--"+flagCPUProfile+"="+c.cpuProfile+".peer")
	}
	// The token is a secret, and any user can read a command line.
	child.Stdin, child.Stderr = strings.NewReader(endpoint.Addr().Token()), os.Stderr
	running, exited := context.WithCancel(ctx)
	outcome := make(chan error, 1)
	go func() {
		defer exited()
		outcome <- runOnOwnThread(child, c.otherCPU)
	}()

	starting, cancel := context.WithTimeout(running, c.wait)
	defer cancel()
	peer, err := endpoint.Accept(starting)
	switch {
	case err == nil:
		err = c.measure(ctx, endpoint, peer, bench.Sender, out)
	case running.Err() != nil:
		return errors.Join(errors.New("the second process ended before it connected"), <-outcome)
	default:
		err = fmt.Errorf("wait for the second process: %w", err)
	}
	if err != nil {
		kill()
		<-running.Done()
		return err
	}
	if err := <-outcome; err != nil {
		return fmt.Errorf("the second process: %w", err)
	}
	return nil
}

// runOnOwnThread never unlocks its goroutine's thread, because a child gets
// Pdeathsig when the thread that started it ends.
func runOnOwnThread(child *exec.Cmd, cpus []int) error {
	runtime.LockOSThread()
	if err := topology.StartOn(cpus, child.Start); err != nil {
		return err
	}
	return child.Wait()
}

// serveParent is the child's side of measureWithChild.
func serveParent(ctx context.Context, endpoint *fabric.Endpoint) error {
	token, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	parent, err := fabric.ParseAddr(string(token))
	if err != nil {
		return err
	}
	peer, err := endpoint.Connect(ctx, parent)
	if err != nil {
		return err
	}
	if err := bench.Run(ctx, endpoint, peer, bench.Receiver, bench.Plan{}, ignoreResult); err != nil {
		return errors.Join(errReported, err) // Run has told the parent
	}
	return nil
}

func ignoreResult(bench.Plan, bench.Result) error { return nil }
