package tcp

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

// The rows follow tcp_get_info and the probe and retransmission timers of Linux 6.1.
func TestStuck(t *testing.T) {
	type info = unix.TCPInfo
	for name, c := range map[string]struct {
		info      info
		oldKernel bool // it tells no window
		want      bool
	}{
		"idle":                                    {info: info{Snd_wnd: 9000}},
		"moving":                                  {info: info{Snd_wnd: 9000, Unacked: 3, Bytes_acked: 1}},
		"silence":                                 {info: info{Snd_wnd: 9000, Unacked: 3}, want: true},
		"nothing can leave this host":             {info: info{Snd_wnd: 9000, Notsent_bytes: 1}, want: true},
		"a full peer":                             {info: info{Notsent_bytes: 1, Probes: 2}},
		"a peer with under a segment free":        {info: info{Snd_wnd: 1447, Notsent_bytes: 5000}},
		"a full peer falls silent":                {info: info{Notsent_bytes: 1, Probes: 3}, want: true},
		"a window closed on data in flight":       {info: info{Unacked: 3, Rto: 800_000, Last_ack_recv: 2600}},
		"and then silence":                        {info: info{Unacked: 3, Rto: 800_000, Last_ack_recv: 2601}, want: true},
		"a full peer, before 5.4":                 {info: info{Notsent_bytes: 1, Probes: 1}, oldKernel: true},
		"silence is no closed window, before 5.4": {info: info{Unacked: 3, Rto: 800_000}, oldKernel: true, want: true},
	} {
		var p progress
		if !c.oldKernel {
			p.stuck(&info{Snd_wnd: 9000})
		}
		c.info.Snd_mss = 1448
		assert.Equal(t, c.want, p.stuck(&c.info), name)
	}
}
