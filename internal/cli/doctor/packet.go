package doctor

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Each round of the search tries this many sizes at once, since a loss takes long to be sure of.
	probesPerRound = 12

	// Long enough for TCP to resend a packet twice, and too short for tcp_mtu_probing to split it.
	probeWait, longestProbeWait = 800 * time.Millisecond, 2500 * time.Millisecond

	tcpiOptTimestamps = 1 // TCPI_OPT_TIMESTAMPS in linux/tcp.h
)

// A packetProber finds the largest IP packet that reaches the other doctor's tcp listener.
//
// Each probe is a plain connection that sends one segment, which the far kernel acknowledges
// if it arrives. So it needs no privilege, and no port or protocol beyond what a job needs.
// The listener sees a frame that never ends, and then a reset, which is not worth a warning.
type packetProber struct {
	device    string
	local     netip.Addr
	remote    netip.AddrPort
	roundTrip time.Duration
}

// A probeResult says what became of one packet.
type probeResult struct {
	size    int // in IP bytes, after the kernel has cut it to what it knows of the path
	arrived bool
	pathMTU int

	// TCP sends no segment longer than half the far window, whatever the path could carry.
	cutByWindow bool
}

// largest returns zero if it cannot tell. echoed says that messages of every size have passed.
func (p packetProber) largest(ctx context.Context, echoed bool, remoteMTU int) int {
	// With this setting every connection starts with small segments.
	if probing, _ := sysctl("net/ipv4/tcp_mtu_probing"); probing == 2 {
		return 0
	}
	full, err := p.probe(ctx, math.MaxUint16)
	switch {
	case err != nil:
		return 0
	case !full.arrived:
		return p.search(ctx, full.size)
	case full.cutByWindow && echoed:
		return min(full.pathMTU, cmp.Or(remoteMTU, full.pathMTU))
	case full.cutByWindow:
		return 0 // the limit is above what a probe can send
	}
	return full.size
}

// search finds the largest size that arrives, below one that is dropped in silence.
func (p packetProber) search(ctx context.Context, lost int) int {
	const smallest = 128 // has room for any headers
	passed := 0
	for low := smallest; lost-low > 1; low = max(low, passed) {
		var results [probesPerRound]probeResult
		var failures [probesPerRound]error
		var round sync.WaitGroup
		count := min(probesPerRound, lost-low-1)
		for i := range count {
			round.Go(func() { results[i], failures[i] = p.probe(ctx, low+(lost-low)*(i+1)/(count+1)) })
		}
		round.Wait()
		if cmp.Or(failures[:]...) != nil {
			return 0
		}
		gap := lost - low
		passed, lost = narrow(passed, lost, results[:count])
		if lost-max(low, passed) == gap {
			break // the kernel now cuts packets shorter than we ask
		}
	}
	return passed
}

// narrow ignores the loss of a packet if a larger one arrived.
func narrow(passed, lost int, results []probeResult) (newPassed, newLost int) {
	for _, r := range results {
		if r.arrived {
			passed = max(passed, r.size)
		}
	}
	for _, r := range results {
		if !r.arrived && r.size > passed {
			lost = min(lost, r.size)
		}
	}
	return passed, lost
}

// probe sends one packet of at most this size.
func (p packetProber) probe(ctx context.Context, size int) (probeResult, error) {
	conn, err := p.dial(ctx)
	if err != nil {
		return probeResult{}, err
	}
	defer conn.Close()
	_ = conn.SetLinger(0) // or else the kernel goes on resending a lost packet
	info, err := tcpInfo(conn)
	if err != nil {
		return probeResult{}, err
	}
	headers := p.headerSize(info)
	payload := min(size-headers, int(info.Snd_mss))
	cutByWindow := info.Snd_wnd > 0 && payload >= int(info.Snd_wnd/2)
	_, err = conn.Write(unfinishedFrame(payload))
	if err != nil {
		return probeResult{}, err
	}
	deadline := time.Now().Add(min(probeWait+8*p.roundTrip, longestProbeWait))
	for ctx.Err() == nil {
		late := time.Now().After(deadline)
		info, err = tcpInfo(conn)
		if err != nil {
			return probeResult{}, err
		}
		// A reset empties the queue too, and the listener sends one only in answer to bytes.
		if arrived := info.Unacked == 0 && info.Notsent_bytes == 0; arrived || late {
			// After a router's ICMP, the kernel has resent it in packets of the router's size.
			return probeResult{headers + min(payload, int(info.Snd_mss)), arrived, int(info.Pmtu), cutByWindow}, nil
		}
		time.Sleep(5 * time.Millisecond) // an acknowledgement wakes nobody
	}
	return probeResult{}, ctx.Err()
}

// unfinishedFrame is the start of tcp's longest frame, which no segment can hold whole.
// A listener would log any whole one as a stranger's.
func unfinishedFrame(size int) []byte {
	const longestBody = 64 << 10
	return append(binary.LittleEndian.AppendUint32(nil, longestBody), make([]byte, size)...)[:size]
}

func (p packetProber) dial(ctx context.Context) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: echoTimeout, Control: func(_, _ string, raw syscall.RawConn) error {
		// Where this is refused, tcp too goes by the address alone.
		return raw.Control(func(fd uintptr) { _ = unix.BindToDevice(int(fd), p.device) })
	}}
	return dialer.DialTCP(ctx, "tcp", netip.AddrPortFrom(p.local, 0), p.remote)
}

// headerSize is that of the IP and TCP headers of a segment with data.
func (p packetProber) headerSize(info *unix.TCPInfo) int {
	const ipv4, ipv6, tcp, timestamps = 20, 40, 20, 12
	size := ipv6 + tcp
	if p.remote.Addr().Is4() {
		size = ipv4 + tcp
	}
	if info.Options&tcpiOptTimestamps != 0 {
		size += timestamps
	}
	return size
}

func tcpInfo(conn *net.TCPConn) (info *unix.TCPInfo, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) { info, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) })
	if err := cmp.Or(controlErr, err); err != nil {
		return nil, err
	}
	if info.Pmtu == 0 {
		return nil, errors.ErrUnsupported // a sandbox that fills in only some fields
	}
	return info, nil
}
