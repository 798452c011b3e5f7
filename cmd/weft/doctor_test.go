package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/cli/doctor"
)

// diagnosis waits for a doctor's JSON, and checks that its exit status agrees.
func (p *process) diagnosis(t *testing.T) doctorReport {
	t.Helper()
	_ = p.Wait() // this host may have warnings of its own
	require.Empty(t, p.stderr.String())
	report := decode[doctorReport](t, p.stdout.String())
	want := 0
	if report.Errors > 0 {
		want = exitFailure
	} else if report.Warnings > 0 {
		want = exitWarnings
	}
	assert.Equal(t, want, p.ProcessState.ExitCode())
	for _, f := range report.Findings {
		assert.Equal(t, f.Severity == doctor.OK, f.Mend == "", "every problem has a mend: %v", f)
	}
	return report
}

// of gives a line for each finding of a check.
func (r doctorReport) of(check string) (lines string) {
	for _, f := range r.Findings {
		if f.Check == check {
			lines += string(f.Severity) + ": " + f.Text + " => " + f.Mend + "\n"
		}
	}
	return lines
}

func diagnose(t *testing.T, env ...string) doctorReport {
	t.Helper()
	return start(t, slices.Concat(env, []string{"doctor", "--json"})...).diagnosis(t)
}

func TestDoctorIsQuietAboutWhatDoesNotApply(t *testing.T) {
	report := diagnose(t, "SYSFS_PATH="+t.TempDir(), "WEFT_LISTEN=127.0.0.1:0", "WEFT_KEY=k", "WEFT_UNSET=", "LEFT_KEY=1", "WIFI_PROVIDER=1")
	assert.Zero(t, report.Errors)
	assert.Regexp(t, "^ok: [^\n]*\n$", report.of("settings"))
	assert.Regexp(t, "^ok: shm, tcp => \nnote: no rail reaches another host", report.of("providers"))
	assert.Empty(t, report.of("rdma")+report.of("memlock")+report.of("buffers")+report.of("subnets"))
}

func TestDoctorNamesVariablesThatHaveNoEffect(t *testing.T) {
	cases := map[string]string{
		"WEFT_KYE=sesame":            `warning: "WEFT_KYE" .* did you mean WEFT_KEY\?`,
		"weft_linger=1":              `warning: "weft_linger" .* did you mean WEFT_LINGER\?`,
		"WFET_MAX_RAILS=1":           `warning: "WFET_MAX_RAILS" .* did you mean WEFT_MAX_RAILS\?`,
		"WEFT_RENDEZVOUZ=a:1":        `warning: "WEFT_RENDEZVOUZ" .* did you mean WEFT_RENDEZVOUS\?`,
		"WEFT_UNMATCHED=1":           `warning: "WEFT_UNMATCHED" .* did you mean WEFT_UNMATCHED_BUDGET\?`,
		"WEFT_LOG_LEVEL=info":        `warning: "WEFT_LOG_LEVEL" .* did you mean FI_LOG_LEVEL\?`,
		"WEFT_VERBS_SL=1":            `warning: "WEFT_VERBS_SL" .* did you mean WEFT_VERBS_SERVICE_LEVEL\?`,
		"WEFT_VERBS_TOS=1":           `warning: "WEFT_VERBS_TOS" .* did you mean WEFT_VERBS_TRAFFIC_CLASS\?`,
		"WEFT_COLOUR=1":              `warning: "WEFT_COLOUR" .* unset it`,
		"FI_PROVIDR=tcp":             `warning: "FI_PROVIDR" .* did you mean FI_PROVIDER\?`,
		"FI_MR_CACHE_MONITOR=1":      `note: "FI_MR_CACHE_MONITOR" is set, but Weft ignores it`,
		"PSM2_MQ_RNDV_HFI_THRESH=1":  `note: "PSM2_MQ_RNDV_HFI_THRESH" is set, but Weft ignores it`,
		"PSM3_MULTIRAIL=1":           `note: "PSM3_MULTIRAIL" is set, but Weft ignores it`,
		"PSM2_MULTIRAIL=1":           `note: PSM2_MULTIRAIL is ignored, because FI_PROVIDER names none`,
		"FI_OFI_MRAIL_ADDR=10.0.0.1": `warning: FI_OFI_MRAIL_ADDR is ignored, because WEFT_RAILS is set too`,
	}
	env := []string{"WEFT_RAILS=lo"}
	for variable := range cases {
		env = append(env, variable)
	}
	found := diagnose(t, env...).of("settings")
	assert.Equal(t, len(cases), strings.Count(found, "\n"), found)
	assert.NotContains(t, found, "sesame")
	for _, want := range cases {
		assert.Regexp(t, want, found)
	}
}

func TestDoctorReportsEveryBadValue(t *testing.T) {
	assert.Equal(t, `error: WEFT_LINGER="a; set b": not a duration => write one such as 500ms, 30s or 2m
error: WEFT_MAX_RAILS="-1": negative => make it zero or more
error: WEFT_SIZE="two": not a whole number => write one in decimal digits
`, diagnose(t, "WEFT_LINGER=a; set b", "WEFT_MAX_RAILS=-1", "WEFT_SIZE=two").of("settings"))
}

func TestDoctorReportsProvidersThatWereWanted(t *testing.T) {
	assert.Regexp(t, "^warning: tpc: unknown => take tpc out of FI_PROVIDER", diagnose(t, "FI_PROVIDER=tpc,tcp").of("providers"))
	assert.Regexp(t, `^error: tcp: .* no interface "nosuch0"`, diagnose(t, "FI_TCP_IFACE=nosuch0").of("providers"))
	assert.Regexp(t, "^error: .*no usable provider", diagnose(t, "FI_PROVIDER=^shm,tcp,verbs,efa").of("providers"))
	assert.Regexp(t, "^note: FI_SHM_DISABLE_CMA turns", diagnose(t, "FI_SHM_DISABLE_CMA=yes").of("direct-copy"))
}

func TestDoctorFindsAnAdapterWithoutItsDriver(t *testing.T) {
	sysfs := t.TempDir()
	for slot, class := range map[string]string{"0000:01:00.0": "0x020700", "0000:02:00.0": "0x020000"} {
		dir := filepath.Join(sysfs, "bus/pci/devices", slot)
		require.NoError(t, os.MkdirAll(dir, 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "class"), []byte(class+"\n"), 0o644))
	}
	assert.Regexp(t, "^warning: the adapter at PCI address 0000:01:00.0 [^\n]*\n$", diagnose(t, "SYSFS_PATH="+sysfs).of("rdma"))
	assert.Empty(t, diagnose(t, "SYSFS_PATH="+sysfs, "FI_PROVIDER=tcp").of("rdma"))
}

func TestDoctorBlamesAnEFADeviceOnItsOwnProvider(t *testing.T) {
	sysfs := t.TempDir()
	device := filepath.Join(sysfs, "class/infiniband/nosuch_0/device")
	require.NoError(t, os.MkdirAll(device, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(device, "vendor"), []byte("0x1d0f\n"), 0o644))
	report := diagnose(t, "SYSFS_PATH="+sysfs)
	assert.Regexp(t, "^warning: nosuch_0 is unusable: [^\n]*\n$", report.of("rdma"))
	assert.NotContains(t, report.of("rdma"), "which the efa provider drives")
	assert.NotEmpty(t, report.of("memlock"))
	assert.Empty(t, diagnose(t, "SYSFS_PATH="+sysfs, "FI_PROVIDER=^efa").of("rdma"))
}

func TestDoctorOnBothSidesOfOneNode(t *testing.T) {
	file := filepath.Join(t.TempDir(), "addr")
	listener := start(t, "doctor", "--json", "--listen", file)
	assert.Regexp(t, "^note: both sides are on one node", start(t, "doctor", "--json", "--connect", file).diagnosis(t).of("pairs"))
	assert.True(t, listener.diagnosis(t).Complete)
}

func TestDoctorStillReportsThisHostIfNobodyComes(t *testing.T) {
	alone := start(t, "doctor", "--listen", filepath.Join(t.TempDir(), "addr"), "--wait", "1ms")
	assert.Contains(t, alone.fails(t, exitFailure), "nobody connected")
	assert.Contains(t, alone.stdout.String(), "ok       settings")
	assert.NotContains(t, alone.stdout.String(), "No problems")
}

func TestDoctorWrapsAndColoursOnlyForATerminal(t *testing.T) {
	report := doctorReport{Findings: []doctor.Finding{{Check: "mtu", Severity: doctor.Warning, Text: "one two\x1b three", Mend: "four"}}}
	report.count(true)
	assert.Equal(t, "warning  mtu          one two three\n                mend: four\n\n0 errors, 1 warning\n", report.text(style{}))
	assert.Contains(t, report.text(style{width: 32, colour: true}), "\x1b[33mwarning\x1b[0m  mtu          one two\n                      three\n")
}

func TestDoctorsTableShowsWhatWasMeasured(t *testing.T) {
	rail := func(device string) doctor.Rail { return doctor.Rail{Provider: "tcp", Device: device, MTU: 9000} }
	works := func(packet int, rate float64) doctor.EchoResult {
		return doctor.EchoResult{Connected: true, RoundTrip: 140, LargestPacket: packet, Rate: rate}
	}
	assert.Equal(t, `     here  there  MTU        out  in  round trip  largest packet  Mbit/s out/in
tcp  eth0  eth0   9000/9000  ok   ok  0.140 ms    1400 B          941/2.50
tcp  eth1  eth1   9000/9000  no   no  -           -               -/-
`, pairTable([]doctor.Pair{
		{Local: rail("eth0"), Remote: rail("eth0"), Outbound: works(9000, 941.2), Inbound: works(1400, 2.5)},
		{Local: rail("eth1"), Remote: rail("eth1")},
	}))
}
