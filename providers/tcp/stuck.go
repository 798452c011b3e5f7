package tcp

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// Stuck implements [provider.Prober].
func (c *conn) Stuck() bool {
	c.stopAwaitingBytes()
	info, err := unix.GetsockoptTCPInfo(c.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	return err == nil && c.progress.stuck(info) || c.inHandshakeFrame()
}

// Measure implements [provider.Measurer].
func (c *conn) Measure() (rtt time.Duration, retransmits uint64) {
	info, err := unix.GetsockoptTCPInfo(c.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0, 0
	}
	return time.Duration(info.Rtt) * time.Microsecond, uint64(info.Total_retrans)
}

// KeepAlive implements [provider.KeepAliver].
func (c *conn) KeepAlive(idle time.Duration) bool {
	const mostProbes = 127
	return errors.Join(
		unix.SetsockoptInt(c.fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, int(idle/time.Second)),
		unix.SetsockoptInt(c.fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 1),
		unix.SetsockoptInt(c.fd, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, mostProbes),
		unix.SetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)) == nil
}

// A progress is what the kernel has said of a connection. Fields that it lacks read as zero.
type progress struct {
	acked      uint64 // bytes, at the last look
	seesWindow bool   // the kernel tells the peer's window, as it does from Linux 5.4
}

func (p *progress) stuck(info *unix.TCPInfo) bool {
	moved := info.Bytes_acked != p.acked
	p.acked, p.seesWindow = info.Bytes_acked, p.seesWindow || info.Snd_wnd != 0
	switch {
	case moved:
		return false
	case info.Unacked == 0 && info.Notsent_bytes == 0:
		return info.Probes > 1 // keepalives; the latest may be on its way
	case info.Unacked == 0 && info.Snd_wnd < max(info.Snd_mss, 1):
		// The peer is not reading. Its kernel answers probes, but at most two a second.
		return info.Probes > 2
	case info.Snd_wnd == 0 && p.seesWindow:
		// It closed its window on data in flight, and each retransmission is a probe.
		return info.Last_ack_recv > 2*info.Rto/1000+1000 // in ms, but Rto is in µs
	}
	return true
}
