package fabric

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type environment map[string]string

func (e environment) get(variable string) string { return e[variable] }

// install makes e the only settings in the real environment, for this test.
func (e environment) install(t *testing.T) {
	for _, s := range settingTable {
		for _, variable := range s.Variables {
			t.Setenv(variable, e[variable])
		}
	}
}

func mustResolve(t *testing.T, config Config, env environment) *settings {
	t.Helper()
	s, err := resolve(config, env.get)
	require.NoError(t, err)
	return s
}

func TestDefaults(t *testing.T) {
	want := Config{Encrypt: "on", PeerTimeout: 30 * time.Second, Linger: 5 * time.Second, UnmatchedBudget: 64 << 20}
	assert.Equal(t, want, mustResolve(t, Config{}, nil).Config)

	for _, blank := range []string{" ", "\r", `""`, `' '`} {
		s, err := resolve(Config{}, func(string) string { return blank })
		require.NoError(t, err)
		assert.Equal(t, want, s.Config, "%q is unset", blank)
	}
}

func TestEveryVariableReachesItsFieldHoweverItIsTyped(t *testing.T) {
	env := environment{
		"FI_PROVIDER": "tcp", "WEFT_LISTEN": ":7000", "WEFT_KEY": "Open Sesame", "WEFT_PEER_TIMEOUT": "2M",
		"WEFT_ADVERTISE": "gateway, [fd00::1]:7", "WEFT_OLD_KEY": "Shut", "WEFT_ENCRYPT": "Require",
		"WEFT_LINGER": "500 ms", "WEFT_UNMATCHED_BUDGET": "64k", "WEFT_RAILS": "eth0, 10.0.0.1,", "WEFT_MAX_RAILS": "2",
		"FI_TCP_IFACE": "Eth0", "FI_TCP_PORT_LOW_RANGE": "0x1000", "FI_TCP_PORT_HIGH_RANGE": "5000",
		"WEFT_SHM_DIR": "/run/my job", "FI_SHM_DISABLE_CMA": "Yes", "WEFT_NODE_ID": "rack 1",
		"FI_LOG_LEVEL": "Info", "FI_LOG_PROV": "^shm", "WEFT_LOG_FILE": "%h.log",
		"FI_VERBS_IFACE": "ib0 ib1", "FI_VERBS_DEVICE_NAME": "MLX5", "FI_VERBS_GID_IDX": "0",
		"WEFT_VERBS_PKEY": "0x8001", "WEFT_VERBS_TRAFFIC_CLASS": "106", "WEFT_VERBS_SERVICE_LEVEL": "3", "WEFT_VERBS_TIMEOUT": "20",
		"FI_EFA_IFACE": "rdmap0s6,rdmap0s7", "FI_EFA_ENABLE_SHM_TRANSFER": "0",
		"PSM2_DEVICES": "shm", "PSM2_MULTIRAIL": "1", "PSM2_MULTIRAIL_MAP": "0:1", "PSM2_MULTI_EP": "y",
		"PSM2_TRACEMASK": "2", "HFI_DEBUG_FILENAME": "hfi",
	}
	want := Config{
		Provider: "tcp", Listen: ":7000", Key: "Open Sesame", PeerTimeout: 2 * time.Minute,
		Advertise: []string{"gateway", "[fd00::1]:7"}, OldKey: "Shut", Encrypt: "Require",
		Linger: 500 * time.Millisecond, UnmatchedBudget: 64 << 10, Rails: []string{"eth0", "10.0.0.1"}, MaxRails: 2,
		TCPInterface: "Eth0", TCPPortLow: 4096, TCPPortHigh: 5000,
		ShmDir: "/run/my job", ShmDisableCMA: true, NodeID: "rack 1",
		LogLevel: "Info", LogProviders: "^shm", LogFile: "%h.log",
		VerbsInterfaces: []string{"ib0", "ib1"}, VerbsDevices: []string{"MLX5"}, VerbsGIDIndex: new(0),
		VerbsPartitionKey: new(0x8001), VerbsTrafficClass: new(106), VerbsServiceLevel: new(3), VerbsTimeout: new(20),
		EFAInterfaces: []string{"rdmap0s6", "rdmap0s7"}, EFAShmTransfer: new(false),
		PSM2: PSM2Config{Devices: "shm", Multirail: "1", MultirailMap: "0:1", MultiEP: "y", TraceMask: "2", DebugFile: "hfi"},
	}
	require.Len(t, env, len(settingTable))
	for _, style := range []string{"%s", "  %s\t", "%s\r", `"%s"`, "' %s '\r\n"} {
		s, err := resolve(Config{}, func(variable string) string { return fmt.Sprintf(style, env[variable]) })
		require.NoError(t, err, "%q", style)
		assert.Equal(t, want, s.Config, "%q", style)
	}

	s, err := resolve(want, func(string) string { return "nonsense" })
	require.NoError(t, err, "a field that is set hides its variable")
	assert.Equal(t, want, s.Config)
}

func TestEveryPlainFieldOfConfigHasAVariable(t *testing.T) {
	var fields []string
	for field := range reflect.TypeFor[Config]().Fields() {
		fields = append(fields, field.Name)
	}
	for field := range reflect.TypeFor[PSM2Config]().Fields() {
		fields = append(fields, "PSM2."+field.Name)
	}
	covered := []string{"Providers", "Logger", "PSM2"}
	for _, s := range settingTable {
		covered = append(covered, s.Field)
	}
	assert.ElementsMatch(t, fields, covered)
}

func TestValuesThatDependOnOthers(t *testing.T) {
	with := func(env environment) *settings { return mustResolve(t, Config{}, env) }

	assert.Equal(t, 1500*time.Millisecond, with(environment{"WEFT_PEER_TIMEOUT": "1.5"}).Linger)
	assert.Zero(t, with(environment{"WEFT_LINGER": "0"}).Linger, "an explicit zero is not the default")
	assert.Equal(t, 1024, with(environment{"FI_TCP_PORT_HIGH_RANGE": "2000"}).TCPPortLow)
	assert.Equal(t, []string{"c"}, with(environment{"FI_OFI_MRAIL_ADDR_STRC": "c"}).Rails)
	assert.Equal(t, []string{"b"}, with(environment{"FI_OFI_MRAIL_ADDR": "b", "FI_OFI_MRAIL_ADDR_STRC": "c"}).Rails)
	assert.Equal(t, []string{"a", "z"}, with(environment{"WEFT_RAILS": `"a", "z"`, "FI_OFI_MRAIL_ADDR": "b"}).Rails)
}

func TestNonsenseNamesTheVariableAndTheMend(t *testing.T) {
	for _, c := range []struct{ variable, value, mend string }{
		{"WEFT_PEER_TIMEOUT", "soon", "such as 500ms"},
		{"WEFT_PEER_TIMEOUT", "1 0s", "such as 500ms"},
		{"WEFT_PEER_TIMEOUT", "99ms", "at least 100ms"},
		{"WEFT_PEER_TIMEOUT", "0", "at least 100ms"},
		{"WEFT_LINGER", "-1", "at least 0s"},
		{"WEFT_UNMATCHED_BUDGET", "64X", "such as 4096"},
		{"WEFT_RAILS", ",", "name one"},
		{"WEFT_MAX_RAILS", "-2", "zero or more"},
		{"WEFT_MAX_RAILS", "2x", "not an integer"},
		{"FI_TCP_PORT_HIGH_RANGE", "70000", "1 to 65535"},
		{"FI_TCP_PORT_HIGH_RANGE", "80", "below the lowest port, 1024"},
		{"FI_TCP_PORT_LOW_RANGE", "5000", "set FI_TCP_PORT_HIGH_RANGE"},
		{"FI_VERBS_GID_IDX", "256", "0 to 255"},
		{"WEFT_VERBS_PKEY", "0", "out of range for a partition key"},
		{"WEFT_VERBS_PKEY", "0x8000", "0x8001 to 0xffff"},
		{"WEFT_VERBS_PKEY", "99999999999999999999", "out of range"},
		{"WEFT_VERBS_TIMEOUT", "99999999999999999999", "out of range for a timeout's exponent; choose one from 8 to 22"},
		{"WEFT_VERBS_SERVICE_LEVEL", "-99999999999999999999", "out of range"},
		{"WEFT_VERBS_SERVICE_LEVEL", "3x", "not an integer"},
		{"WEFT_MAX_RAILS", "99999999999999999999", "out of range"},
		{"WEFT_VERBS_TRAFFIC_CLASS", "256", "0 to 255"},
		{"WEFT_VERBS_SERVICE_LEVEL", "16", "0 to 15"},
		{"WEFT_VERBS_TIMEOUT", "0", "8 to 22"},
		{"FI_SHM_DISABLE_CMA", "maybe", "true, yes or on"},
		{"FI_LOG_LEVEL", "loud\x1b[2J", "warn, trace, info or debug"},
		{"WEFT_LISTEN", ":7000", "set WEFT_KEY"},
	} {
		_, err := resolve(Config{}, environment{c.variable: c.value}.get)
		assert.ErrorContains(t, err, fmt.Sprintf("%s=%q: ", c.variable, c.value))
		assert.ErrorContains(t, err, c.mend)
	}
}

func TestEveryBadFieldIsReportedAtOnce(t *testing.T) {
	config := Config{PeerTimeout: 30, Linger: -1, UnmatchedBudget: -1, MaxRails: -1, TCPPortLow: -1, TCPPortHigh: 1 << 16, LogLevel: "x"}
	_, err := resolve(config, environment{}.get)
	for _, want := range []string{`PeerTimeout="30ns"`, "Linger", "UnmatchedBudget", "MaxRails", "TCPPortLow", "TCPPortHigh", "LogLevel"} {
		assert.ErrorContains(t, err, "Config."+want)
	}
}

func TestSettingsShowValuesButNotTheKey(t *testing.T) {
	environment{"WEFT_KEY": "sesame", "FI_OFI_MRAIL_ADDR": " eth0\r"}.install(t)
	set := map[string]string{}
	for _, s := range Settings() {
		if s.SetBy != "" {
			set[s.SetBy] = s.Value
		}
	}
	assert.Equal(t, map[string]string{"WEFT_KEY": "(hidden)", "FI_OFI_MRAIL_ADDR": "eth0"}, set)
}

func TestALeadingZeroIsOctalOnlyWhereLibfabricsRuleHolds(t *testing.T) {
	s := mustResolve(t, Config{}, environment{"WEFT_VERBS_TRAFFIC_CLASS": "010", "WEFT_VERBS_TIMEOUT": "08", "FI_VERBS_GID_IDX": "010", "WEFT_MAX_RAILS": "010"})
	assert.Equal(t, []int{10, 8, 8, 8}, []int{*s.VerbsTrafficClass, *s.VerbsTimeout, *s.VerbsGIDIndex, s.MaxRails})
}
