package efa

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma/common"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

const (
	// A device that cannot signal completions is polled on a timer, whose period
	// doubles for as long as there is nothing to do.
	minPollInterval, maxPollInterval = 100 * time.Microsecond, 8 * time.Millisecond

	// Close gives the last frames and disconnects this long to leave.
	closeTimeout = 100 * time.Millisecond

	// A device is left out of quick polls after this many have found nothing.
	idlePolls = 1024
)

// A port holds one endpoint's devices. Nothing in it blocks, so all of it
// runs under the engine's lock.
type port struct {
	host         provider.Host
	log          *slog.Logger
	nonce        uint64
	calls        common.CallQueue
	epoll        sock.Epoll
	wakeTimer    *time.Timer // wakes the engine
	pollInterval time.Duration

	kept    common.Kept
	devices []*device
	latest  *device // the last to have been busy, which is always polled
	rails   []provider.Rail
	maxBody int
	closing bool
}

func newPort(host provider.Host, options provider.Options) (*port, error) {
	epoll, err := sock.NewEpoll()
	if err != nil {
		return nil, err
	}
	p := &port{
		host: host, log: options.Log, nonce: binary.LittleEndian.Uint64(options.Endpoint[:]),
		epoll: epoll, wakeTimer: time.AfterFunc(time.Hour, host.Wake), pollInterval: minPollInterval, maxBody: maxBody,
	}
	p.wakeTimer.Stop()
	p.calls.Wake = host.Wake
	return p, nil
}

func (p *port) Traits() provider.Traits {
	return provider.Traits{Class: provider.RDMA, MaxBody: p.maxBody}
}

func (p *port) Rails() []provider.Rail { return p.rails }

// Keep implements [provider.Keeper].
func (p *port) Keep(buf []byte, reuse provider.Reuse) (forget func()) {
	return p.kept.Keep(buf, reuse)
}

func (p *port) dropRail(rail provider.Rail) {
	p.rails = slices.DeleteFunc(slices.Clone(p.rails), func(r provider.Rail) bool { return r == rail })
	p.host.RailsChanged()
}

func (p *port) Dial(local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	to, err := common.Decode[address](version, []byte(remote.Addr))
	if err != nil {
		return nil, fmt.Errorf("the peer's EFA address is unusable: %w", err)
	}
	for _, d := range p.devices {
		if d.rail.Addr == local.Addr && !d.failed {
			return d.dial(to, sink)
		}
	}
	return nil, fmt.Errorf("%s is no longer in use", local.Device)
}

func (p *port) Poll(thorough bool) (busy bool) {
	freed := p.calls.Run()
	for _, d := range p.devices {
		if !thorough && !freed && d != p.latest && d.activePolls == 0 {
			continue
		}
		if served := d.poll(thorough, freed); served {
			busy, d.activePolls, p.latest, p.pollInterval = true, idlePolls, d, minPollInterval
		} else if d.activePolls > 0 && d.ops.Len() == 0 {
			d.activePolls--
		}
	}
	return busy || freed
}

func (p *port) Arm() (fd int, idle bool) {
	const never = time.Hour
	sleep := never
	for _, d := range p.devices {
		if armed := d.poller.Arm(); !armed {
			return int(p.epoll), false
		}
		if d.queue.FD() < 0 && !d.failed {
			sleep = min(sleep, p.pollInterval)
		}
		if len(d.backingOff) > 0 {
			sleep = min(sleep, time.Until(d.nextRetry))
		}
	}
	if sleep < never {
		p.wakeTimer.Reset(sleep)
		p.pollInterval = min(2*p.pollInterval, maxPollInterval)
	}
	return int(p.epoll), p.calls.Empty()
}

func (p *port) Close() error {
	p.closing = true
	p.wakeTimer.Stop()
	p.kept.Close()
	// Destroying a queue pair discards what it has yet to send. A peer that misses its
	// disconnect finds out when it next sends.
	deadline := time.Now().Add(closeTimeout)
	var errs []error
	for _, d := range p.devices {
		for !d.failed && d.ops.Len() > 0 && time.Now().Before(deadline) {
			if served := d.poll(true, false); !served {
				time.Sleep(minPollInterval)
			}
		}
		errs = append(errs, d.close())
	}
	return errors.Join(append(errs, p.epoll.Close())...)
}
