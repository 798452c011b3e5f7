// Package survey tries, on one host's RDMA adapters, what no emulator can tell: what registering costs,
// whether huge pages read right, and how soon a killed peer is noticed.
package survey

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/rdma"
)

// Registration prints the median time to register and deregister buffers of several sizes with each device.
func Registration(out io.Writer) error {
	var errs []error
	for _, name := range rdma.Names() {
		device, err := rdma.Open(name)
		if err == nil {
			limits := device.Limits()
			fmt.Fprintf(out, "%s: vendor %#x, part %#x\n", name, limits.Vendor, limits.Part)
			err = errors.Join(timeRegistrations(out, device), device.Close())
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

func timeRegistrations(out io.Writer, device rdma.Device) error {
	const rounds = 9
	buf := bytes.Repeat([]byte{1}, 32<<20)
	for _, size := range []int{4 << 10, 256 << 10, 2 << 20, len(buf)} {
		for _, ordering := range []rdma.Access{0, rdma.RelaxedOrdering} {
			var opening, closing []time.Duration
			for range rounds {
				start := time.Now()
				region, err := device.Register(buf[:size], rdma.LocalWrite|ordering)
				if errors.Is(err, unix.ENOMEM) {
					return fmt.Errorf("register %d KiB: %w; raise the memlock limit, as with `ulimit -l unlimited`", size>>10, err)
				}
				if err != nil {
					return err
				}
				made := time.Now()
				if err := region.Close(); err != nil {
					return err
				}
				opening, closing = append(opening, made.Sub(start)), append(closing, time.Since(made))
			}
			slices.Sort(opening)
			slices.Sort(closing)
			fmt.Fprintf(out, "    %d KiB, relaxed ordering %v: register %v, deregister %v\n", size>>10, ordering != 0, opening[rounds/2], closing[rounds/2])
		}
	}
	return nil
}

// Pages sends from the largest pages that the host will give, first by parts and then as a region, and checks each byte.
func Pages(ctx context.Context, out io.Writer) (err error) {
	memory, kind, err := mapHugePages()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unix.Munmap(memory)) }()
	from, into := memory[:min(len(memory), 64<<20)], make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(from) // it never fails
	var ends [2]*fabric.Endpoint
	for i := range ends {
		if ends[i], err = openLoggingTo(out); err != nil {
			return err
		}
		defer ends[i].Close() // every send has been waited for
	}
	peer, err := ends[0].Connect(ctx, ends[1].Addr())
	if err != nil {
		return err
	}
	back, err := ends[1].Accept(ctx)
	if err != nil {
		return err
	}
	for _, how := range []string{"by parts", "as a region"} {
		for _, offset := range []int{0, 5<<20 + 3, len(from) - len(into)} {
			part, receive := from[offset:][:len(into)], back.PostRecv(0, into)
			sendErr := peer.Send(ctx, 0, part)
			if _, err := receive.Wait(ctx); err != nil || sendErr != nil {
				return errors.Join(sendErr, err)
			}
			if !bytes.Equal(part, into) {
				return fmt.Errorf("%s, registered %s: the bytes from %d on arrived wrong", kind, how, offset)
			}
		}
		fmt.Fprintf(out, "%s, registered %s: every byte is right\n", kind, how)
		if _, err := ends[0].Register(from, fabric.RemoteRead); err != nil {
			return err
		}
	}
	return nil
}

// openLoggingTo puts warnings in the report. Without the one for a refused registration, a copy would pass for a read.
func openLoggingTo(report io.Writer) (*fabric.Endpoint, error) {
	return fabric.Open(fabric.Config{Logger: slog.New(slog.NewTextHandler(report, &slog.HandlerOptions{Level: slog.LevelWarn}))})
}

func mapHugePages() (memory []byte, kind string, err error) {
	for _, try := range []struct {
		kind        string
		size, flags int
	}{
		{"a 1 GiB page", 1 << 30, unix.MAP_HUGETLB | 30<<unix.MAP_HUGE_SHIFT},
		{"huge pages", 64 << 20, unix.MAP_HUGETLB},
		{"transparent huge pages, if any", 64 << 20, 0},
	} {
		memory, err = unix.Mmap(-1, 0, try.size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|try.flags)
		if err == nil {
			_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // the kernel may have none
			return memory, try.kind, nil
		}
	}
	return nil, "", err
}

// Kill starts a command that calls [AwaitKill], kills it, and prints how long its peer took to notice.
func Kill(ctx context.Context, out io.Writer, victim *exec.Cmd) error {
	const settle = time.Second // for every rail to connect
	endpoint, err := openLoggingTo(out)
	if err != nil {
		return err
	}
	defer endpoint.Close() // nothing was sent
	pipe, err := victim.StdoutPipe()
	if err == nil {
		err = victim.Start()
	}
	if err != nil {
		return err
	}
	defer func() { _, _ = victim.Process.Kill(), victim.Wait() }() // it ends no other way
	token, err := bufio.NewReader(pipe).ReadString('\n')
	if err != nil {
		return fmt.Errorf("the other process gave no address: %w", err)
	}
	addr, err := fabric.ParseAddr(strings.TrimSpace(token))
	if err != nil {
		return err
	}
	peer, err := endpoint.Connect(ctx, addr)
	if err != nil {
		return err
	}
	time.Sleep(settle)
	if err := victim.Process.Kill(); err != nil {
		return err
	}
	killed := time.Now()
	if _, err = peer.Recv(ctx, 0, nil); !errors.Is(err, fabric.ErrPeerLost) {
		return fmt.Errorf("the kill went unnoticed: %w", err)
	}
	fmt.Fprintf(out, "noticed after %v: %v\n", time.Since(killed).Round(time.Millisecond), err)
	return nil
}

// AwaitKill opens an endpoint, prints its address, and waits.
func AwaitKill(ctx context.Context, out io.Writer) error {
	endpoint, err := fabric.Open(fabric.Config{})
	if err != nil {
		return err
	}
	fmt.Fprintln(out, endpoint.Addr().Token())
	<-ctx.Done()
	return endpoint.Close()
}
