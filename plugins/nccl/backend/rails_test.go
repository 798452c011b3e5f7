package backend

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
)

var interfaces = []string{"lo", "eth1", "eth10", "ib0"}

func TestInterfacesAreChosenAsNCCLChoosesThem(t *testing.T) {
	for value, want := range map[string][]string{
		"":            nil,
		"e":           nil,
		"eth1":        {"eth1", "eth10"},
		"=eth1":       {"eth1"},
		"ib,,eth10:1": {"eth10", "ib0"},
		"^lo,eth1":    {"ib0"},
		"^=lo,eth1":   {"eth10", "ib0"},
		",,":          interfaces,
	} {
		got, err := chooseInterfaces(value, interfaces)
		assert.NoError(t, err, value)
		assert.Equal(t, want, got, value)
	}
	for _, value := range []string{"=eth", "=^lo", "^l,e,i", "^,"} {
		_, err := chooseInterfaces(value, interfaces)
		assert.ErrorContains(t, err, "choose among lo, eth1, eth10, ib0", value)
	}
}

func FuzzAListAndItsExclusionShareOutTheInterfaces(f *testing.F) {
	f.Add("=eth1,ib0:1")
	f.Add("eth,,")
	f.Fuzz(func(t *testing.T, list string) {
		in, _ := chooseInterfaces(list, interfaces)
		out, _ := chooseInterfaces("^"+list, interfaces)
		if len(list) > 1 && list[0] != '^' {
			assert.ElementsMatch(t, interfaces, append(in, out...))
		}
	})
}

func TestSpeedsAreSummed(t *testing.T) {
	sysClass := fstest.MapFS{
		"net/eth0/speed":                 {Data: []byte("25000\n")},
		"net/eth1/speed":                 {Data: []byte("1000\n")},
		"net/virtual/speed":              {Data: []byte("-1\n")},
		"infiniband/mlx5_0/ports/2/rate": {Data: []byte("100 Gb/sec (4X EDR)\n")},
		"infiniband/mlx5_1/ports/1/rate": {Data: []byte("2.5 Gb/sec (1X SDR)\n")},
	}
	rail := func(name string, r provider.Rail) address.Rail { return address.Rail{Provider: name, Rail: r} }
	rails := []address.Rail{rail("shm", provider.Rail{Scope: provider.Node}), rail("tcp", provider.Rail{Device: "lo", Scope: provider.Loopback})}
	check := func(wantSpeed int, wantDevices ...string) {
		devices, speed := sumSpeeds(rails, sysClass)
		assert.Equal(t, wantSpeed, speed)
		assert.Equal(t, wantDevices, devices)
	}
	check(unknownSpeed)
	for _, device := range []string{"eth0", "eth1", "virtual", "eth0"} {
		rails = append(rails, rail("tcp", provider.Rail{Device: device}))
	}
	rails = append(rails, rail("tcp", provider.Rail{Device: "docker0", Kind: provider.Bridge}))
	check(26000+unknownSpeed, "eth0", "eth1", "virtual")
	rails = append(rails, rail("verbs", provider.Rail{Device: "mlx5_0:2"}), rail("verbs", provider.Rail{Device: "mlx5_1:1"}))
	check(102500, "mlx5_0:2", "mlx5_1:1")
}
