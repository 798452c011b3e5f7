package tcp

import "golang.org/x/sys/unix"

// Stuck implements [provider.Prober].
func (c *conn) Stuck() bool {
	info, err := unix.GetsockoptTCPInfo(c.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	return err == nil && c.progress.stuck(info)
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
	case moved || info.Unacked == 0 && info.Notsent_bytes == 0:
		return false
	case info.Unacked == 0 && info.Snd_wnd < max(info.Snd_mss, 1):
		// The peer is not reading. Its kernel answers probes, but at most two a second.
		return info.Probes > 2
	case info.Snd_wnd == 0 && p.seesWindow:
		// It closed its window on data in flight, and each retransmission is a probe.
		return info.Last_ack_recv > 2*info.Rto/1000+1000 // in ms, but Rto is in µs
	}
	return true
}
