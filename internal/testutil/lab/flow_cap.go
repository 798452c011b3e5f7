package lab

import (
	"fmt"
	"strings"
)

// flowClasses is enough that 16 flows seldom share a class.
const flowClasses = 2039

// CapFlows limits each TCP flow on a rail to a rate, as clouds do, in place of the
// rail's shaping. Flows hash by their ports into htb classes, since not every kernel has fq.
func (n *Network) CapFlows(rail int, rate string) {
	n.t.Helper()
	var classes, priorities strings.Builder
	fmt.Fprintf(&classes, "qdisc replace dev %s root handle 1: htb\n", Device(rail))
	for i := range flowClasses {
		fmt.Fprintf(&classes, "class add dev %s parent 1: classid 1:%x htb rate %s burst 256k cburst 256k quantum 60000\n", Device(rail), i+1, rate)
		fmt.Fprintf(&priorities, "%d : 1:%x, ", i, i+1)
	}
	rules := fmt.Sprintf(`add table inet cap%[1]d
		add chain inet cap%[1]d out { type filter hook postrouting priority 0; }
		add rule inet cap%[1]d out oifname %s meta priority set jhash tcp sport . tcp dport mod %d map { %s }`,
		rail, Device(rail), flowClasses, &priorities)
	for _, h := range []Host{n.A, n.B} {
		n.feed(h, classes.String(), "tc", "-batch", "-")
		n.feed(h, rules, "nft", "-f", "-")
	}
}

// feed runs a command in a host's network, with this standard input.
func (n *Network) feed(h Host, input string, argv ...string) {
	n.t.Helper()
	cmd := n.Within(h).Command(argv...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		n.t.Fatalf("%s: %v: %s", argv[0], err, out)
	}
}
