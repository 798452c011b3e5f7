//go:build lab

package networks

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// Two nodes have two pods each, joined by an overlay. A Service at 198.19.255.1 leads to the first pod.
func TestPodsOnAnOverlay(t *testing.T) {
	s := newSite(t, 6)
	nodes, pods := s.Hosts[:2], s.Hosts[2:]
	s.Cable(nodes[0], "eth0 198.18.0.1/24", nodes[1], "eth0 198.18.0.2/24")
	for i, node := range nodes {
		s.Run(node, `me=%d other=%d
			sysctl -qw net.ipv4.ip_forward=1
			ip link add vxlan0 up type vxlan id 1 dstport 4789 remote 198.18.0.$other dev eth0
			ip addr add 198.19.$me.0/32 dev vxlan0
			ip route add 198.19.$other.0/24 via 198.19.$other.0 dev vxlan0 onlink
			ip link add cni0 up type bridge; ip addr add 198.19.$me.1/24 dev cni0
			nft 'add table ip nat
				add chain ip nat in { type nat hook prerouting priority -100; }
				add chain ip nat out { type nat hook postrouting priority 100; }
				add rule ip nat in ip daddr 198.19.255.1 tcp dport 7000 dnat to 198.19.1.2
				add rule ip nat out ct status dnat masquerade fully-random'`, 1+i, 2-i)
		for j, pod := range pods[2*i:][:2] {
			s.Cable(pod, fmt.Sprintf("eth0 198.19.%d.%d/24", 1+i, 2+j), node, fmt.Sprint("veth", j))
			s.Run(node, "ip link set veth%d master cni0", j)
			s.Run(pod, "ip link set eth0 mtu 1450; ip route add default via 198.19.%d.1", 1+i)
		}
	}
	for name, host := range map[string]string{"a headless Service": "198.19.1.2", "a cluster IP": "198.19.255.1"} {
		assert.True(t, s.PlainTCP(pods[3], host+":7000", pods[0], 7000), name)
		var ranks []*lab.Call[report]
		for rank, pod := range pods {
			pod = pod.With(key, "WEFT_SIZE=4", "WEFT_RENDEZVOUS="+host+":7000", fmt.Sprint("JOB_COMPLETION_INDEX=", rank))
			ranks = append(ranks, exchange.Start(pod.Spawn(), lab.None{}))
		}
		path := s.finish(ranks...)[3].Paths[0][0]
		assert.Equal(t, "198.19.1.2", path.RemoteAddr.Addr().String(), "%s: data should go from pod to pod", name)
	}
}
