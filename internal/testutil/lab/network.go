package lab

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// A Network is two hosts and the rails between them, made by scripts/lab. It
// needs root. Rail n is the device [Device](n) on both hosts.
type Network struct {
	// A process on A or B has its own hostname and /dev/shm, and is pid 1.
	A, B Host

	t      T
	name   string
	script string
}

// A Kind is a way to lay a rail. scripts/lab gives the addresses of each.
type Kind string

// The kinds of rail.
const (
	Direct   Kind = "direct"   // a cable, with an IPv4 subnet of its own
	Bare     Kind = "bare"     // a cable with no addresses
	IPv6     Kind = "ipv6"     // a cable, with an IPv6 subnet of its own
	Switched Kind = "switched" // on one switch and subnet with the others of its kind
	Crossed  Kind = "crossed"  // as Direct, but b has each pair of them in the opposite order
	Routed   Kind = "routed"   // a subnet at each end, and a router between
)

// Delayed is Direct with a delay added each way.
func Delayed(by time.Duration) Kind { return Kind(fmt.Sprint("delayed:", by.Milliseconds())) }

// Device names a rail's interface.
func Device(rail int) string { return fmt.Sprint("rail", rail) }

var networkCount atomic.Int64

// NewNetwork makes the hosts, with a Direct rail for each rate. A rate is in
// tc's units, such as "2gbit", or "max" for no shaping.
func NewNetwork(t T, rates ...string) *Network {
	t.Helper()
	n := emptyNetwork(t)
	n.A, n.B = n.host("a"), n.host("b")
	n.run("up")
	for rail, rate := range rates {
		n.Add(rail, rate, Direct)
	}
	return n
}

func emptyNetwork(t T) *Network {
	t.Helper()
	n := &Network{t: t, name: fmt.Sprintf("weft-%d-%d", os.Getpid(), networkCount.Add(1)), script: Script(t, "lab")}
	t.Cleanup(func() { n.run("destroy") })
	return n
}

func (n *Network) host(name string) Host {
	return Host{t: n.t, name: name, wrapper: []string{n.script, "exec", name}, env: []string{"LAB=" + n.name}}
}

// Script finds one of the module's scripts from anywhere inside the module.
func Script(t T, name string) string {
	t.Helper()
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	must(t, err)
	return filepath.Join(filepath.Dir(string(goMod)), "scripts", name)
}

// Within is a host whose processes share all but the network with this one.
func (n *Network) Within(h Host) Host {
	h.wrapper = []string{n.script, "net", h.name}
	return h
}

// IP runs the ip command on a host.
func (n *Network) IP(h Host, arguments string) {
	n.t.Helper()
	n.run(append([]string{"net", h.name, "ip"}, strings.Fields(arguments)...)...)
}

// Add lays a rail.
func (n *Network) Add(rail int, rate string, kind Kind) {
	n.t.Helper()
	n.onRail("add", rail, rate, string(kind))
}

// Down takes a rail's link down at one end. The other loses its carrier.
func (n *Network) Down(rail int, at Host) {
	n.t.Helper()
	n.onRail("down", rail, at.name)
}

// Up undoes Down.
func (n *Network) Up(rail int) {
	n.t.Helper()
	n.onRail("up-rail", rail)
}

// Drop silently loses every packet that a rail brings to these hosts.
func (n *Network) Drop(rail int, toward ...Host) {
	n.t.Helper()
	var names []string
	for _, h := range toward {
		names = append(names, h.name)
	}
	n.onRail("drop", rail, strings.Join(names, " "))
}

// Pass undoes Drop, and returns the number of TCP packets that were lost.
func (n *Network) Pass(rail int) int64 {
	n.t.Helper()
	return n.number(n.onRail("pass", rail))
}

// Reset aborts a host's connections on a rail, and returns their number.
func (n *Network) Reset(rail int, at Host) int64 {
	n.t.Helper()
	return n.number(n.onRail("reset", rail, at.name))
}

// SetRate reshapes a rail.
func (n *Network) SetRate(rail int, rate string) {
	n.t.Helper()
	n.onRail("rate", rail, rate)
}

// SetSwitchMTU has a [Switched] rail's switch drop longer packets, and tell neither host.
func (n *Network) SetSwitchMTU(rail, mtu int) {
	n.t.Helper()
	n.onRail("switch-mtu", rail, fmt.Sprint(mtu))
}

// Sent reads the kernel's count of the bytes that a host has sent on a rail.
func (n *Network) Sent(rail int, from Host) int64 {
	n.t.Helper()
	return n.number(n.onRail("bytes", rail, from.name))
}

// Received is Sent for the other direction.
func (n *Network) Received(rail int, at Host) int64 {
	n.t.Helper()
	return n.number(n.run("net", at.name, "cat", "/sys/class/net/"+Device(rail)+"/statistics/rx_bytes"))
}

func (n *Network) onRail(verb string, rail int, arguments ...string) string {
	n.t.Helper()
	return n.run(append([]string{verb, strconv.Itoa(rail)}, arguments...)...)
}

func (n *Network) run(arguments ...string) string {
	n.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(n.script, arguments...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "LAB="+n.name), &stderr
	out, err := cmd.Output()
	if err != nil {
		n.t.Fatalf("lab %s: %v: %s", strings.Join(arguments, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (n *Network) number(text string) int64 {
	n.t.Helper()
	number, err := strconv.ParseInt(text, 10, 64)
	must(n.t, err)
	return number
}
