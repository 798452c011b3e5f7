package efatest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// maxDevices matches abi.h.
const maxDevices = 32

// An Instance is a machine with EFA devices. Any number of processes may be on it.
type Instance struct {
	// Devices are named efa_0 onward.
	Devices []*Device

	network *Network
	index   string
}

// AddInstance adds an instance with this many devices, from 0 to 32.
func (n *Network) AddInstance(devices int) *Instance {
	n.t.Helper()
	if devices < 0 || devices > maxDevices {
		n.t.Fatalf("efatest: an instance has from 0 to %d devices, not %d", maxDevices, devices)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.command("add", devices)
	in := &Instance{network: n, index: strconv.Itoa(n.instances)}
	n.instances++
	must(n.t, os.MkdirAll(in.classDir(), 0o755))
	for i := range devices {
		d := &Device{Name: fmt.Sprint("efa_", i), instance: in, index: n.devices}
		n.devices++
		must(n.t, d.addToSysfs())
		in.Devices = append(in.Devices, d)
	}
	return in
}

// Env returns the settings that put any program on the instance.
func (in *Instance) Env() []string {
	n := in.network
	return []string{
		"LD_LIBRARY_PATH=" + n.lib, "SYSFS_PATH=" + in.sysfs(),
		builtVariable + "=" + n.lib, networkVariable + "=" + n.dir, instanceVariable + "=" + in.index,
	}
}

// Enter puts this process on the instance until the test ends or it enters another.
// Devices that are open stay where they are. The test must not be parallel.
func (in *Instance) Enter() {
	t := in.network.t
	t.Helper()
	if os.Getenv(builtVariable) == "" {
		t.Fatalf("efatest: TestMain must call Init")
	}
	for _, setting := range in.Env() {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
}

func (in *Instance) sysfs() string    { return filepath.Join(in.network.dir, "sys", in.index) }
func (in *Instance) classDir() string { return filepath.Join(in.sysfs(), "class/infiniband") }

// Block is a security group that lets no traffic in or out. A device still reaches
// itself.
func (in *Instance) Block() { in.setBlocked(true) }

// Unblock undoes Block.
func (in *Instance) Unblock() { in.setBlocked(false) }

func (in *Instance) setBlocked(blocked bool) {
	in.network.t.Helper()
	for _, d := range in.Devices {
		d.command("block", bit(blocked))
	}
}

// addToSysfs gives the device its entry in sysfs.
func (d *Device) addToSysfs() error {
	n := d.instance.network
	dir := filepath.Join(n.dir, "devices", strconv.Itoa(d.index))
	write := func(name, text string) error { return os.WriteFile(filepath.Join(dir, name), []byte(text+"\n"), 0o644) }
	return errors.Join(
		os.MkdirAll(filepath.Join(dir, "device"), 0o755),
		write("node_type", "7: unspecified"),
		write("device/vendor", "0x1d0f"),
		write("device/device", fmt.Sprintf("0xefa%d", bit(n.profile.Read)+bit(n.profile.Write))),
		write("device/numa_node", "-1"),
		os.Symlink("/sys/bus/pci/drivers/efa", filepath.Join(dir, "device/driver")),
		os.Symlink(dir, filepath.Join(d.instance.classDir(), d.Name)),
	)
}
