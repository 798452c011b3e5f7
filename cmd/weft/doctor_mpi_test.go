package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	hydraSays   = "HYDRA build details:\n    Version:    5.0.2\n    Configure options:  '--enable-cxx' "
	openMPISays = "mpiexec (Open MPI) 5.0.11"
	bothOFI     = "mca:btl:ofi:version:1\nmca:mtl:ofi:version:1"
)

// folderOf makes a folder, with a name that needs quoting, of programs that print these texts.
// Given ranks to start, one prints instead what the first would get.
func folderOf(t *testing.T, texts map[string]string) string {
	t.Helper()
	folder := filepath.Join(t.TempDir(), `it's  $(a) "b"`)
	for name, text := range texts {
		file := filepath.Join(folder, name)
		script := "#!/bin/sh\ncase $* in *./program) echo \"$FI_PROVIDER|$FI_PROVIDER_PATH|$MPIR_CVAR_CH4_NETMOD$I_MPI_FABRICS|$*\"; exit; esac\n" +
			"/bin/cat <<'END'\n" + text + "\nEND\n"
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o700))
		require.NoError(t, os.WriteFile(file, []byte(script), 0o700))
	}
	return folder
}

func pluginFolder(t *testing.T) string {
	return folderOf(t, map[string]string{"libweft-fi.so": "", "libweft-core.so": ""})
}

func TestDoctorPrintsTheLineForEachMPI(t *testing.T) {
	const messages = "-x FI_PROVIDER -x FI_PROVIDER_PATH -x WEFT_KEY --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include weft "
	const windows = "--mca osc sm,rdma --mca btl self,ofi --mca btl_ofi_provider_include weft "
	plugins := pluginFolder(t)
	for text, c := range map[string]struct {
		files map[string]string
		gets  string // after the plug-ins' folder
	}{
		"MPICH 5.0.2 can use Weft":  {map[string]string{"bin/mpiexec": hydraSays, "bin/mpichversion": "MPICH Device:  ch4:ucx ofi"}, "|ofi|"},
		"Open MPI 5.0.11 can use":   {map[string]string{"bin/mpiexec": openMPISays, "bin/ompi_info": bothOFI}, "||" + messages + windows},
		"windows do not use Weft":   {map[string]string{"bin/mpiexec": openMPISays, "bin/ompi_info": "mca:mtl:ofi:version:1"}, "||" + messages},
		"sm,pt2pt":                  {map[string]string{"bin/mpirun": "mpirun (OpenRTE) 4.1.4"}, "||" + messages + windows},
		"Intel MPI 2021.17 can use": {map[string]string{"bin/mpiexec": "Intel(R) MPI Library for Linux* OS, Version 2021.17 Build 1"}, "|ofi|"},
	} {
		root := folderOf(t, c.files)
		doctor := start(t, "PATH="+root+"/bin", "FI_PROVIDER_PATH=/no:"+plugins, "WEFT_KEY=sesame", "doctor")
		_ = doctor.Wait() // this host may have warnings of its own
		report := doctor.stdout.String()
		assert.Contains(t, report, text)
		assert.NotContains(t, report, "sesame")
		assert.NotContains(t, report, "ignores")

		_, line, found := strings.Cut(report, " run: ")
		require.True(t, found, report)
		line, _, _ = strings.Cut(line, "\n")
		shell := exec.Command("/bin/sh", "-c", line)
		shell.Env = []string{"PATH=/no"}
		got, err := shell.CombinedOutput()
		require.NoError(t, err, "%s", got)
		assert.Equal(t, "weft|"+plugins+c.gets+"-n 2 ./program\n", string(got))
	}
}

func TestDoctorSaysWhyAnMPICannotUseWeft(t *testing.T) {
	plugins := pluginFolder(t)
	unprintable := filepath.Join(t.TempDir(), "\x1b[2J")
	require.NoError(t, os.Symlink(plugins, unprintable))
	for _, c := range []struct {
		files         map[string]string
		plugins, want string
	}{
		{map[string]string{"mpiexec": hydraSays + "'--with-device=ch4:ucx' '--with-libfabric=/ofi'"}, plugins, "MPICH 5.0.2 .* built without libfabric"},
		{map[string]string{"mpiexec": hydraSays, "mpichversion": "MPICH Device: ch3:nemesis"}, plugins, "built without libfabric"},
		{map[string]string{"mpiexec": openMPISays, "ompi_info": "mca:btl:tcp:version:1"}, plugins, "Open MPI 5.0.11 .* built without libfabric"},
		{map[string]string{"mpiexec": "Another MPI 1.0"}, plugins, "is none of"},
		{map[string]string{"mpiexec": hydraSays}, folderOf(t, map[string]string{"libweft-fi.so": ""}), "no folder has both"},
		{map[string]string{"mpiexec": hydraSays}, unprintable, "no command line can be shown"},
	} {
		assert.Regexp(t, "^note: .*"+c.want, diagnose(t, "PATH="+folderOf(t, c.files), "FI_PROVIDER_PATH="+c.plugins).of("mpi"))
	}
	assert.Empty(t, diagnose(t, "PATH="+t.TempDir(), "FI_PROVIDER_PATH="+plugins).of("mpi"))
}

func TestDoctorFindsThePluginsOfAnArchive(t *testing.T) {
	archive := folderOf(t, map[string]string{"plugins/libweft-fi.so": "", "plugins/libweft-core.so": "", "mpiexec": hydraSays})
	out, err := exec.Command("cp", program, filepath.Join(archive, "weft")).CombinedOutput()
	require.NoError(t, err, "%s", out)
	doctor := exec.Command(filepath.Join(archive, "weft"), "doctor")
	doctor.Env = []string{"FI_TCP_IFACE=lo", "PATH=" + archive}
	out, _ = doctor.Output() // this host may have warnings of its own
	assert.Contains(t, string(out), `"b"/plugins' MPIR_CVAR`)
}

func TestDoctorReadsSettingsAsTheLibfabricProviderDoes(t *testing.T) {
	report := diagnose(t, "FI_PROVIDER=weft", "WEFT_PROVIDER=tcp", "FI_WEFT_KEY=a key")
	assert.Zero(t, report.Errors)
	assert.Regexp(t, "^ok: .*\n$", report.of("settings"))
	assert.Regexp(t, "^ok: tcp =>", report.of("providers"))
}
