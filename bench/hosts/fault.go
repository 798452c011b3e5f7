package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const pageWait = time.Second

func fault(t *runner) {
	network := lab.NewNetwork(t, "max")
	server := t.open(t.spawn(network.B, thisProgram), "server")
	g := registerPayload.Run(server, requestSize)
	reader, waiter := t.startReader(network.A, "client", g), t.startReader(network.A, "waiter", g)
	duringFault := func() []float64 {
		page := registerSlowPage.Run(server, lab.None{})
		t.sleep(50 * time.Millisecond) // until Go has taken back the processor on which the server waits for its child
		return latencyDuring(reader, g, func() { readSlowPage.Run(waiter, page) })
	}
	alone := func() []float64 { return latencyDuring(reader, g, func() { t.sleep(pageWait) }) }
	compare(t.rounds, latencyColumns, contender{"During the wait", false, duringFault}, contender{"Alone", true, alone})
}

// readSlowPage fails unless the fault fired, which nothing but the read's length shows.
var readSlowPage = lab.NewTask("read a slow page", func(ctx context.Context, r *lab.Rank, g region) error {
	peer, key, err := g.open(r)
	if err != nil {
		return err
	}
	buf, start := bytes.Repeat([]byte{1}, g.Size), time.Now()
	err = peer.Read(ctx, key, 0, buf)
	switch took := time.Since(start); {
	case err != nil:
		return err
	case took < pageWait:
		return fmt.Errorf("the fault did not fire: the read took %v", took)
	case !bytes.Equal(buf, make([]byte, g.Size)):
		return errors.New("the page did not read as zeros")
	}
	return nil
})

// registerSlowPage registers a page whose first use waits for pageWait, and then finds zeros.
var registerSlowPage = lab.NewRole("register a slow page", func(_ context.Context, r *lab.Rank, _ lab.None) (region, error) {
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return region{}, err
	}
	faults, err := lab.TrapFaults(page, 0)
	if err != nil {
		return region{}, fmt.Errorf("userfaultfd: %w", err)
	}
	defer faults.Close()
	// The fault ends when the last descriptor closes. Another process holds that, since
	// a goroutine could be stopped by a garbage collection that waits for the faulting thread.
	holder := exec.Command("sh", "-c", fmt.Sprint("dd bs=32 count=1 status=none && sleep ", pageWait.Seconds()))
	holder.Stdin = faults
	if err := holder.Start(); err != nil {
		return region{}, err
	}
	go func() { _ = holder.Wait() }() // if it fails, the read is too quick
	return register(r, page)
})
