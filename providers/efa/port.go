package efa

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma/kit"
)

const (
	// A device that cannot signal completions is polled on a timer, whose period
	// doubles for as long as there is nothing to do.
	shortestNap, longestNap = 100 * time.Microsecond, 8 * time.Millisecond

	// Close gives the last frames and disconnects this long to leave.
	closePatience = 100 * time.Millisecond

	// A device is left out of quick polls after this many have found nothing.
	warmPolls = 1024
)

// A port is one endpoint's presence on its devices. Nothing in it blocks, so all of it
// runs under the engine's lock.
type port struct {
	host  provider.Host
	log   *slog.Logger
	nonce uint64
	mail  kit.Mailbox
	bell  kit.Bell
	alarm *time.Timer // wakes the engine
	nap   time.Duration

	devices []*device
	latest  *device // the last to have been busy, which is always polled
	rails   []provider.Rail
	maxBody int
	closing bool
}

func newPort(host provider.Host, options provider.Options) (*port, error) {
	bell, err := kit.NewBell()
	if err != nil {
		return nil, err
	}
	p := &port{
		host: host, log: options.Log, nonce: binary.LittleEndian.Uint64(options.Endpoint[:]),
		bell: bell, alarm: time.AfterFunc(time.Hour, host.Wake), nap: shortestNap, maxBody: maxBody,
	}
	p.alarm.Stop()
	p.mail.Wake = host.Wake
	return p, nil
}

func (p *port) Traits() provider.Traits {
	return provider.Traits{Class: provider.RDMA, MaxBody: p.maxBody}
}

func (p *port) Rails() []provider.Rail { return p.rails }

func (p *port) dropRail(rail provider.Rail) {
	p.rails = slices.DeleteFunc(slices.Clone(p.rails), func(r provider.Rail) bool { return r == rail })
	p.host.RailsChanged()
}

func (p *port) Dial(local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	to, err := kit.Decode[address](version, []byte(remote.Addr))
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
	stirred := p.mail.Deliver()
	for _, d := range p.devices {
		if !thorough && !stirred && d != p.latest && d.warmth == 0 {
			continue
		}
		if d.poll(thorough, stirred) {
			busy, d.warmth, p.latest, p.nap = true, warmPolls, d, shortestNap
		} else if d.warmth > 0 && d.jobs.Len() == 0 {
			d.warmth--
		}
	}
	return busy || stirred
}

func (p *port) Arm() (fd int, idle bool) {
	const never = time.Hour
	sleep := never
	for _, d := range p.devices {
		if !d.poller.Arm() {
			return int(p.bell), false
		}
		if d.queue.FD() < 0 && !d.failed {
			sleep = min(sleep, p.nap)
		}
		if len(d.resting) > 0 {
			sleep = min(sleep, time.Until(d.nextRetry))
		}
	}
	if sleep < never {
		p.alarm.Reset(sleep)
		p.nap = min(2*p.nap, longestNap)
	}
	return int(p.bell), p.mail.Empty()
}

func (p *port) Close() error {
	p.closing = true
	p.alarm.Stop()
	// Destroying a queue pair discards what it has yet to send. A peer that misses its
	// disconnect finds out when it next sends.
	deadline := time.Now().Add(closePatience)
	var errs []error
	for _, d := range p.devices {
		for !d.failed && d.jobs.Len() > 0 && time.Now().Before(deadline) {
			if !d.poll(true, false) {
				time.Sleep(shortestNap)
			}
		}
		errs = append(errs, d.close())
	}
	return errors.Join(append(errs, p.bell.Close())...)
}
