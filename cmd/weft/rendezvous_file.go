package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const (
	// The file is polled, since a network file system sends no events.
	filePollInterval = 10 * time.Millisecond

	// An address that fails may be left from an earlier run, with the next
	// listener about to replace it.
	replacementWait = 2 * time.Second

	maxAddressFile = 64 << 10
)

// acceptThroughFile publishes the endpoint's address in a file until a peer connects.
func acceptThroughFile(ctx context.Context, endpoint *fabric.Endpoint, name string, wait time.Duration) (*fabric.Peer, error) {
	ctx, stop := untilInterrupted(ctx) // so that the file is removed
	defer stop()
	token := endpoint.Addr().Token()
	if err := writePrivately(name, token+"\n"); err != nil {
		return nil, fmt.Errorf("--listen %q: %w", name, err)
	}
	defer func() {
		if now, err := readAddress(name); err == nil && now == token {
			_ = os.Remove(name) // one left behind is only stale
		}
	}()
	peer, err := accept(ctx, endpoint, name, wait)
	if status, interrupted := errors.AsType[exitStatus](context.Cause(ctx)); interrupted {
		return nil, status
	}
	return peer, err
}

// untilInterrupted ends a context on SIGINT or SIGTERM, with an exitStatus as its cause.
func untilInterrupted(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		select {
		case s := <-signals:
			cancel(exitStatus(exitSignal + s.(syscall.Signal)))
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}

// writePrivately makes a file that only its owner can read, and nobody sees half written.
func writePrivately(name, text string) error {
	if existing, err := os.Lstat(name); err == nil && !existing.Mode().IsRegular() {
		return errors.New("not a regular file; name one that can be replaced")
	}
	temp, err := os.CreateTemp(filepath.Dir(name), ".weft-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name()) // unless it has been renamed
	_, err = temp.WriteString(text)
	if err := errors.Join(err, temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), name)
}

// connectThroughFile waits for an address to appear in a file, and connects to it.
func connectThroughFile(ctx context.Context, endpoint *fabric.Endpoint, name string, wait time.Duration) (*fabric.Peer, error) {
	failure := fmt.Errorf("no address appeared within %v; start the other side with --listen, or raise --wait", wait)
	defer showStatus(fmt.Sprintf("waiting for the other side to run with --listen %s", name))()
	for tried := ""; ; wait = min(wait, replacementWait) {
		text, err := awaitAddress(ctx, name, tried, wait)
		if errors.Is(err, context.DeadlineExceeded) {
			err = failure
		}
		var addr fabric.Addr
		if err == nil {
			addr, err = fabric.ParseAddr(text)
		}
		if err != nil {
			return nil, fmt.Errorf("--connect %q: %w", name, err)
		}
		peer, err := endpoint.Connect(ctx, addr)
		if err == nil {
			return peer, nil
		}
		tried, failure = text, err
	}
}

// awaitAddress returns the file's text once it has some, other than stale.
func awaitAddress(ctx context.Context, name, stale string, wait time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for poll := time.Tick(filePollInterval); ; {
		text, err := readAddress(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		if text != "" && text != stale {
			return text, nil
		}
		select {
		case <-poll:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

func readAddress(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxAddressFile))
	return strings.TrimSpace(string(text)), err
}
