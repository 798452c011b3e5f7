//go:build efa

package efa

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/efatest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func providers(a, b *lab.Process) (names []string) {
	for _, path := range a.Paths(b) {
		names = append(names, path.Provider)
	}
	return names
}

func TestASecurityGroupIsNamedInTheError(t *testing.T) {
	onProfiles(t, func(t *testing.T, profile efatest.Profile) {
		p := newPair(t, profile, 1, onlyEFA, peerTimeout(2*time.Second))
		p.there.Block()
		assert.ErrorContains(t, p.a.Connect(p.b), "security group must allow all traffic to and from itself")
		assert.Positive(t, p.here.Devices[0].Counters().Errors[efatest.Unreachable])

		p.there.Unblock()
		require.NoError(t, p.a.Connect(p.b))
		p.converse()
		p.close()
	}, efatest.Gen2, efatest.Gen2Debian) // the older library has no status for this error
}

func TestASecurityGroupIsNamedOnceWhenTCPHidesIt(t *testing.T) {
	t.Parallel()
	p := newPair(t, efatest.Gen2, 1, byDefault)
	p.there.Block()
	require.NoError(t, p.a.Connect(p.b))
	p.converse()
	assert.Equal(t, []string{"lo"}, activeDevices(p.a, p.b))
	lab.Await(t, "a second dial has failed", func() bool { return p.here.Devices[0].Counters().Errors[efatest.Unreachable] >= 2 })
	lab.Await(t, "the log says what carries the traffic", func() bool { return len(p.a.Logged("WARN", "other paths carry its traffic")) == 1 })
	assert.Len(t, p.a.Logged("WARN", "cannot be reached over EFA", "security group"), 1)
	p.close()
}

func TestNamingEFABringsShmUnlessToldNotTo(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{"": "shm", "1": "shm", "0": "efa"} {
		host := newNode(t, newNetwork(t, efatest.Gen2), 1, onlyEFA, "FI_EFA_ENABLE_SHM_TRANSFER="+setting)
		p := pair{t, host, host, host.Start(), host.Start()}
		require.NoError(t, p.a.Connect(p.b))
		p.converse()
		assert.Equal(t, want, p.a.ActivePaths(p.b)[0].Provider)
		assert.NotContains(t, providers(p.a, p.b), "tcp")
		assert.Equal(t, want == "efa", host.Devices[0].Counters().Bytes > mib, "payload on the device with %q", setting)
		p.close()
	}
}

func TestIfaceChoosesDevices(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string][]string{
		"efa_2":             {"efa_2"},
		"efa_1,efa_3":       {"efa_1", "efa_3"},
		"efa_1-rdm,nowhere": {"efa_1"},
		"all":               {"efa_0", "efa_1", "efa_2", "efa_3"},
	} {
		p := newPair(t, efatest.Gen2, 4, onlyEFA, "FI_EFA_IFACE="+setting)
		var opened []string
		for _, d := range p.here.Devices {
			if d.Counters().QueuePairs > 0 {
				opened = append(opened, d.Name)
			}
		}
		assert.Equal(t, want, opened)
		require.NoError(t, p.a.Connect(p.b))
		p.awaitActiveDevices(want...)
		p.converse()
		p.close()
	}
}

func TestIfaceThatNamesNoDeviceFails(t *testing.T) {
	t.Parallel()
	host := newNode(t, newNetwork(t, efatest.Gen2), 2, "FI_EFA_IFACE=efa") // a prefix is not a name
	assert.ErrorContains(t, openError(host.With(onlyEFA)), "FI_EFA_IFACE")
	assert.ErrorContains(t, openError(host.With(byDefault)), "FI_EFA_IFACE")
}

func TestWithoutEFATheDefaultIsTCPWithNoFuss(t *testing.T) {
	t.Parallel()
	p := newPair(t, efatest.Gen2, 0, byDefault, "FI_LOG_LEVEL=warn")
	require.NoError(t, p.a.Connect(p.b))
	p.converse()
	assert.Equal(t, []string{"tcp"}, providers(p.a, p.b))
	p.close()
	assert.Empty(t, p.a.Logged())

	// A setting that can have no effect is worth one line.
	assert.Len(t, p.here.With("FI_EFA_IFACE=rdmap0s6").Start().Logged("FI_EFA_IFACE", "no EFA device"), 1)
}

func TestWithoutEFAForcingItFails(t *testing.T) {
	t.Parallel()
	err := openError(newNode(t, newNetwork(t, efatest.Gen2), 0, onlyEFA).Host)
	assert.ErrorIs(t, err, fabric.ErrNoProvider)
	assert.ErrorContains(t, err, "there is no EFA device")
}

func TestUnlikeInstancesTalk(t *testing.T) {
	t.Parallel()
	for devices, want := range map[int]string{0: "tcp", 1: "efa"} {
		network := newNetwork(t, efatest.Gen2)
		p := pair{t: t, here: newNode(t, network, 4, byDefault), there: newNode(t, network, devices, byDefault)}
		p.a, p.b = p.here.Start(), p.there.Start()
		require.NoError(t, p.a.Connect(p.b))
		lab.Await(t, want+" is active", func() bool {
			active := p.a.ActivePaths(p.b)
			return len(active) > 0 && active[0].Provider == want
		})
		p.converse()
		p.close()
	}
}
