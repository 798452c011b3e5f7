package fabric

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/providers/verbs"
)

// underPSM2 returns the settings and the selection that a job script comes to.
func underPSM2(t *testing.T, env environment) (*settings, selection, error) {
	all := environment{"FI_PROVIDER": "psm2"}
	maps.Copy(all, env)
	s := mustResolve(t, Config{}, all)
	sel, err := s.selectProviders()
	return s, sel, err
}

func TestPSM2VariablesChoosePorts(t *testing.T) {
	both := []verbs.UnitPort{{Unit: 0, Port: 1}, {Unit: 1, Port: 1}}
	for _, c := range []struct {
		env  environment
		want verbs.Provider
	}{
		{nil, verbs.Provider{}},
		{environment{"PSM2_MULTIRAIL": "0", "PSM2_MULTIRAIL_MAP": "0:1,1:1"}, verbs.Provider{MaxPorts: 1}},
		{environment{"PSM2_MULTIRAIL": "1"}, verbs.Provider{MaxPorts: 4}},
		{environment{"PSM2_MULTIRAIL": "0x2"}, verbs.Provider{MaxPorts: 4, NearOnly: true}},
		{environment{"PSM2_MULTIRAIL": "2", "PSM2_MULTIRAIL_MAP": "'0:1, 1:1,'\r"}, verbs.Provider{Ports: both}},
		{
			environment{"PSM2_MULTIRAIL": "1", "PSM2_MULTIRAIL_MAP": "0:1,1:1", "PSM2_MULTI_EP": "1", "PSM2_DEVICES": "self,shm,hfi"},
			verbs.Provider{Ports: both},
		},
	} {
		_, sel, err := underPSM2(t, c.env)
		require.NoError(t, err, c.env)
		assert.Equal(t, c.want, sel.choices[2].Provider, c.env)
	}
}

func TestPSM2DevicesGoInOrder(t *testing.T) {
	for devices, want := range map[string][]string{
		"self,shm,hfi": {"shm", "verbs"}, "SELF:amsh": {"shm"}, "self,ipath": {"verbs"}, "hfi,shm": {"verbs"},
	} {
		_, sel, err := underPSM2(t, environment{"PSM2_DEVICES": devices})
		require.NoError(t, err)
		assert.Equal(t, want, sel.list.names, devices)
	}
}

func TestPSM2VariablesSteerTheLog(t *testing.T) {
	for mask, want := range map[string]string{"0": "", "1": "info", "0x101": "info", "101": "debug", "1f": "debug"} {
		s, _, err := underPSM2(t, environment{"PSM2_TRACEMASK": mask, "HFI_DEBUG_FILENAME": "Hfi.%h.%p"})
		require.NoError(t, err)
		assert.Equal(t, want, s.LogLevel, mask)
		assert.Equal(t, "Hfi.%h.%p", s.LogFile)
	}
	s, _, err := underPSM2(t, environment{"PSM2_TRACEMASK": "2", "FI_LOG_LEVEL": "warn"})
	require.NoError(t, err)
	assert.Equal(t, "warn", s.LogLevel)
}

func TestPSM2NonsenseIsAnErrorOnlyWhenPSM2IsChosen(t *testing.T) {
	for variable, values := range map[string][]string{
		"PSM2_DEVICES": {"self,shm,hfj", "self"}, "PSM2_MULTIRAIL": {"lots"}, "PSM2_MULTIRAIL_MAP": {"0:0", "0", "0:1;1:1"},
		"PSM2_MULTI_EP": {"perhaps"}, "PSM2_TRACEMASK": {"loud"},
	} {
		for _, value := range values {
			env := environment{"PSM2_MULTIRAIL": "1"}
			env[variable] = value
			_, _, err := underPSM2(t, env)
			assert.ErrorContains(t, err, variable+"=", value)

			env["FI_PROVIDER"] = "verbs,shm"
			_, _, err = underPSM2(t, env)
			assert.NoError(t, err)
		}
	}
}
