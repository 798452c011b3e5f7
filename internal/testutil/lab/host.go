package lab

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

// A Host is a way to start processes. Its methods return changed copies.
type Host struct {
	t       T
	name    string
	wrapper []string // the command line that comes before the program
	env     []string
}

// Loopback is this machine, with tcp kept off its real interfaces.
func Loopback(t T) Host {
	return Host{t: t, name: "local", env: []string{"FI_TCP_IFACE=lo"}}
}

// With adds NAME=value settings to the environment. The last for a name wins.
func (h Host) With(env ...string) Host {
	h.env = slices.Concat(h.env, env)
	return h
}

// Under runs processes through a command, such as taskset or unshare.
func (h Host) Under(command ...string) Host {
	h.wrapper = slices.Concat(h.wrapper, command)
	return h
}

// Start starts a process and opens its endpoint.
func (h Host) Start() *Process {
	h.t.Helper()
	p := h.Spawn()
	p.Open()
	return p
}

// Command returns a command that runs any program on the host, with no log.
func (h Host) Command(argv ...string) *exec.Cmd {
	argv = slices.Concat(h.wrapper, argv)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = h.environment()
	// A group of its own lets a signal pass through any wrapper.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd
}

// environment leaves out the user's own fabric settings, which would change
// what is being tested, and keeps traffic off real RDMA devices unless asked.
func (h Host) environment(defaults ...string) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		prefix, _, _ := strings.Cut(setting, "_")
		return slices.Contains([]string{"FI", "WEFT", "PSM2", "HFI"}, prefix)
	})
	return slices.Concat(inherited, []string{"FI_PROVIDER=^verbs,efa", "GORACE=atexit_sleep_ms=0"}, defaults, h.env)
}
