package doctor

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzIdentify checks that nothing an MPI prints reaches its name but a version, or its command line at all.
func FuzzIdentify(f *testing.F) {
	f.Add("HYDRA build details:\n  Version: 5.0.2\n '--with-device=ch4:ucx,ofi'", "MPICH Device: ch4:ucx ofi")
	f.Add("mpiexec (OpenRTE) 4.1.4", "mca:mtl:ofi:version")
	f.Add("Intel(R) MPI Library for Linux* OS, Version 2021.17;$(id)", "")
	f.Fuzz(func(t *testing.T, version, details string) {
		m := identify("/no/bin/mpiexec", func(program string, _ ...string) string {
			if program == "/no/bin/mpiexec" {
				return version
			}
			return details
		})
		require.Regexp(t, `^(the MPI|(MPICH|Open MPI|Intel MPI) [\w.]+)$`, m.name)
		require.Regexp(t, `^[\w =/.,-]+$`, m.commandLine("/plugins"))
	})
}

func FuzzQuote(f *testing.F) {
	for _, seed := range []string{"", "plain/path", "a b", `it's "$HOME" \ $(id)`, "`id`;*", "~", "a=b", "line\n", "#"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ReplaceAll(text[:min(len(text), 1000)], "\x00", "")
		shell := exec.Command("/bin/sh", "-c", "printf '[%s]' "+quote(text))
		shell.Env, shell.Dir = []string{"PATH=/no"}, t.TempDir()
		echoed, err := shell.Output()
		require.NoError(t, err)
		require.Equal(t, "["+text+"]", string(echoed))
	})
}
