//go:build lab

package doctor

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/cli/doctor"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// hosts are a and b of scripts/lab, and mid, the switches and routers between them.
type hosts struct {
	t      *testing.T
	script []string
}

func newHosts(t *testing.T, rails ...lab.Kind) hosts {
	t.Parallel()
	h := hosts{t, []string{"env", "-u", "FI_TCP_IFACE", fmt.Sprintf("LAB=doctor-%d-%s", os.Getpid(), t.Name()), lab.Script(t, "lab")}}
	h.lab("up")
	t.Cleanup(func() { h.lab("destroy") })
	for i, kind := range rails {
		h.lab("add", fmt.Sprint(i), "max", string(kind))
	}
	return h
}

func (h hosts) lab(args ...string) string {
	h.t.Helper()
	output, err := exec.Command(h.script[0], slices.Concat(h.script[1:], args)...).CombinedOutput()
	require.NoError(h.t, err, "%v: %s", args, output)
	return string(output)
}

func (h hosts) on(host, script string) string {
	h.t.Helper()
	return h.lab("net", host, "sh", "-ec", script)
}

func (h hosts) start(host string, env []string, flags ...string) func() report {
	return start(h.t, slices.Concat(h.script, []string{"net", host, "env"}, env), flags...)
}

func (h hosts) examine() report { return h.start("a", nil)() }

// compare has a connect to b.
func (h hosts) compare(env ...string) (a, b report) {
	file := filepath.Join(h.t.TempDir(), "addr")
	listener := h.start("b", env, "--listen", file)
	return h.start("a", env, "--connect", file)(), listener()
}

// mend runs on host a the commands that a check's findings give.
func (h hosts) mend(r report, check string) {
	h.t.Helper()
	for _, f := range r.Findings {
		if f.Check == check && f.Severity != doctor.OK {
			h.on("a", f.Mend)
		}
	}
}

func TestAloneItSendsNothing(t *testing.T) {
	h := newHosts(t, lab.Switched, lab.Switched)
	// The kernel sends IPv6 neighbour discovery and multicast reports of its own accord.
	h.on("a", `sysctl -w net.ipv4.conf.all.rp_filter=1; nft "add table inet count
		add chain inet count out { type filter hook output priority 0; }
		add rule inet count out meta l4proto != { icmpv6, igmp } counter"`)
	assert.NotEmpty(t, h.examine().of("subnets"))
	assert.Contains(t, h.on("a", "nft list table inet count"), "packets 0 ")
}

func TestSmallSocketBuffers(t *testing.T) {
	h := newHosts(t, lab.Direct)
	h.on("a", "sysctl -w net.ipv4.tcp_rmem='4096 16384 65536' net.ipv4.tcp_wmem='4096 16384 131072' net.ipv4.tcp_moderate_rcvbuf=0 net.ipv4.tcp_window_scaling=0")
	found := h.examine()
	assert.Regexp(t, "^warning: .*tcp_rmem .* 64 KiB.*\nwarning: .*tcp_wmem .* 128 KiB.*\nwarning: .*moderate.*\nwarning: .*scaling", found.of("buffers"))
	h.mend(found, "buffers")
	assert.Regexp(t, onlyOK, h.examine().of("buffers"))
}

func TestBuffersTooSmallForALongPath(t *testing.T) {
	h := newHosts(t, "delayed:2")
	h.on("a", "sysctl -w net.ipv4.tcp_wmem='4096 16384 4194304'")
	a, _ := h.compare()
	assert.Regexp(t, "warning: net.ipv4.tcp_wmem .* to keep rail0 busy over a round trip of", a.of("buffers"))
}

func TestRailsOnOneSubnet(t *testing.T) {
	h := newHosts(t, lab.Switched, lab.Switched, lab.Direct)
	h.on("a", "sysctl -w net.ipv4.conf.all.arp_ignore=0 net.ipv4.conf.rail0.rp_filter=0 net.ipv4.conf.rail1.rp_filter=0 net.ipv4.conf.all.rp_filter=1; ip link set rail1 mtu 1500")
	found := h.examine()
	assert.Regexp(t, "^warning: rail0 and rail1 share 198.18.255.0/24 and answer ARP.*\nwarning: rail1 drops[^\n]*\n$", found.of("subnets"))
	assert.Regexp(t, "^warning: rail0 has MTU 9000 and rail1 has 1500", found.of("mtu"))
	before, _ := h.compare()
	assert.Contains(t, before.of("pairs"), "tcp rail1 (198.18.255.3) to rail0 (198.18.255.2) does not connect", "the filter really drops")

	h.mend(found, "subnets")
	h.on("b", "sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2 net.ipv4.conf.all.rp_filter=2; ip neigh flush all")
	h.on("a", "ip neigh flush all")
	mended, _ := h.compare()
	assert.Regexp(t, onlyOK, mended.of("subnets"))
	assert.Regexp(t, "^ok: 5 of 9 pairs", mended.of("pairs"))
}

func TestRoutingBySourceSatisfiesAStrictFilter(t *testing.T) {
	h := newHosts(t, lab.Switched, lab.Switched)
	h.on("a", `sysctl -w net.ipv4.conf.all.rp_filter=1 net.ipv4.conf.all.arp_filter=1
		ip route add 198.18.255.0/24 dev rail1 table 7; ip rule add from 198.18.255.3 table 7`)
	assert.Regexp(t, onlyOK, h.examine().of("subnets"))
}

func TestHealthyHosts(t *testing.T) {
	h := newHosts(t, lab.Direct, lab.IPv6, lab.Routed)
	for _, host := range []string{"a", "b"} {
		h.on(host, "ip link add docker0 up type veth peer name container; ip link set container up; ip addr add 172.17.0.1/16 dev docker0")
	}
	a, b := h.compare("WEFT_LISTEN=:7000", "WEFT_KEY=sesame")
	for _, side := range []report{a, b} {
		assert.Regexp(t, "^ok: 3 of 5 pairs[^\n]*\n$", side.of("pairs"))
		assert.Regexp(t, onlyOK, side.of("mtu"))
		assert.Empty(t, side.of("subnets"))
	}
	assert.Equal(t, a.Pairs[0].Outbound, b.Pairs[0].Inbound)
}

func TestConnectingAtAPort(t *testing.T) {
	h, key := newHosts(t, lab.Direct), []string{"WEFT_KEY=sesame"}
	connector := h.start("a", key, "--connect", "198.18.0.2:7400")
	assert.Regexp(t, "^ok: 1 of 1 pairs", h.start("b", key, "--listen", ":7400")().of("pairs"))
	assert.Regexp(t, onlyOK, connector().of("pairs"))
}

func TestADeadRail(t *testing.T) {
	h := newHosts(t, lab.Direct, lab.Direct)
	h.lab("drop", "1")
	a, b := h.compare()
	assert.Regexp(t, `^warning: tcp rail1 \(198.18.1.1\) to rail1 \(198.18.1.2\) does not connect: no answer[^\n]*\n$`, a.of("pairs"))
	assert.Regexp(t, `^warning: tcp rail1 \(198.18.1.2\) to rail1 \(198.18.1.1\) does not connect`, b.of("pairs"))
	assert.Equal(t, 3, a.status)
	assert.NotEqual(t, "0\n", h.lab("pass", "1"))
}

func TestAFirewallOnOneSide(t *testing.T) {
	h := newHosts(t, lab.Direct)
	h.on("a", `nft "add table inet wall
		add chain inet wall in { type filter hook input priority 0; }
		add rule inet wall in tcp flags syn / syn,ack tcp dport != 7000-7001 drop"`)
	a, b := h.compare()
	assert.Regexp(t, "^warning: .* only when this host dials.* => open this host's firewall", a.of("pairs"))
	assert.Regexp(t, "^warning: .* only when the other host dials", b.of("pairs"))
	a, _ = h.compare("FI_TCP_PORT_LOW_RANGE=7000", "FI_TCP_PORT_HIGH_RANGE=7001")
	assert.Regexp(t, onlyOK, a.of("pairs"))
}

func TestMTUMismatch(t *testing.T) {
	h := newHosts(t, lab.Direct)
	h.on("b", "ip link set rail0 mtu 1500")
	a, b := h.compare()
	assert.Regexp(t, "^warning: .* MTU 9000 here and 1500 there[^\n]*\n$", a.of("mtu"))
	assert.Regexp(t, "^warning: .* MTU 1500 here and 9000 there", b.of("mtu"))
}

// The connection between the two doctors has no other path.
func TestASwitchThatDropsLargePackets(t *testing.T) {
	h := newHosts(t, lab.Switched)
	h.on("mid", "ip link set b0 mtu 1500")
	a, b := h.compare()
	for _, side := range []report{a, b} {
		assert.Regexp(t, `^error: .* drops large packets: a message of 1\d\d\d bytes arrives.* interfaces to 1500\n$`, side.of("mtu"))
		assert.Equal(t, 1, side.status)
	}
	for _, host := range []string{"a", "b"} {
		h.on(host, "ip link set rail0 mtu 1500")
	}
	a, _ = h.compare()
	assert.Regexp(t, onlyOK, a.of("mtu"))
}

func TestARouterThatReportsItsMTUIsNoProblem(t *testing.T) {
	h := newHosts(t, lab.Routed)
	h.on("mid", "ip route replace 198.19.0.0/24 dev b0 mtu lock 1400")
	a, _ := h.compare()
	assert.Regexp(t, onlyOK, a.of("mtu"))
	assert.Contains(t, h.on("a", "ip route get 198.19.0.2 from 198.18.0.1 oif rail0"), "mtu 1400")
}
