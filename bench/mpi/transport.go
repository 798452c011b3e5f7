package main

import (
	"os/exec"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A transport is a way for two ranks to talk.
type transport struct {
	name     string
	options  string // Open MPI's
	env      []string
	twoHosts bool
}

var (
	weft            = onLibfabric("Weft", "weft")
	libfabricShm    = onLibfabric("libfabric's shm", "shm")
	libfabricTCP    = onLibfabric("libfabric's tcp", "tcp;ofi_rxm")
	ownSharedMemory = transport{name: "its own shared memory", options: "--mca pml ob1 --mca btl self,vader"}
)

func onLibfabric(name, provider string) transport {
	return transport{
		name: name, options: "--mca btl self --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include " + provider,
		env: []string{"FI_PROVIDER=" + provider, "FI_TCP_IFACE=lo"},
	}
}

func (on transport) with(env ...string) transport {
	on.env = slices.Concat(on.env, env)
	return on
}

// onRails puts a rank on each host. The launcher has rail 0, and libfabric's tcp can use only one other.
func (on transport) onRails() transport {
	on.twoHosts = true
	if on.name == weft.name {
		return on.with("FI_TCP_IFACE=", "WEFT_RAILS=rail1,rail2")
	}
	return on.with("FI_TCP_IFACE=rail1")
}

// host is the first, where whatever runs ends within a minute.
func (t *runner) host(on transport) lab.Host {
	return t.network.A.With("TMPDIR="+t.dir, "FI_PROVIDER_PATH="+t.dir).With(on.env...).Under("timeout", "-s", "KILL", "60")
}

// job binds the ranks itself, since Open MPI would give the first core of the machine to a rank on each host.
func (t *runner) job(on transport, program string, arguments ...string) *exec.Cmd {
	hosts := "198.18.0.1:2"
	if on.twoHosts {
		hosts = "198.18.0.1,198.18.0.2"
	}
	rank := func(cpu string) []string { return append([]string{"taskset", "-c", cpu, program}, arguments...) }
	return t.host(on).Command(slices.Concat(
		strings.Fields("mpirun.openmpi --allow-run-as-root --bind-to none --leave-session-attached --mca oob_tcp_if_include rail0 "+on.options),
		[]string{"--mca", "plm_rsh_agent", t.path("shell"), "--mca", "orte_default_dash_host", hosts},
		[]string{"-n", "1"}, rank(t.cpus[0]), []string{":", "-n", "1"}, rank(t.cpus[1]),
	)...)
}
