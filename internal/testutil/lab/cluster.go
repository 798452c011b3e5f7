package lab

import (
	"fmt"
	"strconv"
)

// A Cluster is any number of hosts, with a switch for each rail. It needs root.
type Cluster struct {
	// A process on one of these has its own hostname and /dev/shm, and is pid 1.
	Hosts []Host

	network *Network
}

// NewCluster makes a host for each count, with that many rails.
func NewCluster(t T, rails ...int) *Cluster {
	t.Helper()
	c := &Cluster{network: emptyNetwork(t)}
	arguments := []string{"cluster"}
	for i, count := range rails {
		c.Hosts = append(c.Hosts, c.network.host(fmt.Sprint("h", i)))
		arguments = append(arguments, strconv.Itoa(count))
	}
	c.network.run(arguments...)
	return c
}

// Address is a host's IP address on rail 0.
func (*Cluster) Address(host int) string { return fmt.Sprint("198.18.0.", host+1) }

// Enter is the cheapest command line that runs a program in a host's network.
func (c *Cluster) Enter(host int) []string {
	return []string{"nsenter", fmt.Sprintf("--net=/run/netns/%s-h%d", c.network.name, host)}
}

// Sent reads the kernel's count of the bytes that a host has sent on a rail.
func (c *Cluster) Sent(rail, host int) int64 {
	c.network.t.Helper()
	return c.network.Sent(rail, c.Hosts[host])
}
