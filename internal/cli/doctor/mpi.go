package doctor

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// An mpi is an installation, and what it needs to use the libfabric provider.
type mpi struct {
	name      string
	launcher  string
	unfit     string     // why it cannot use libfabric
	variables []variable // besides libfabric's own
	options   []string
	caveat    string
}

var (
	hydraVersion   = regexp.MustCompile(`HYDRA build details:\s+Version:\s+(\d[\w.]*)`)
	openMPIVersion = regexp.MustCompile(`\((?:Open MPI|OpenRTE)\) (\d[\w.]*)`)
	intelVersion   = regexp.MustCompile(`Intel\(R\) MPI Library.* Version (\d[\w.]*)`)
	mpichDevice    = regexp.MustCompile(`(?:MPICH Device:\s*|--with-device=)(\w[\w:, ]*)`)
)

// An asker returns what one of an MPI's programs prints, or nothing if it fails.
type asker func(program string, arguments ...string) string

// findMPI identifies the first launcher on PATH.
func findMPI(ctx context.Context) (mpi, bool) {
	ask := func(program string, arguments ...string) string {
		ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
		defer cancel()
		cmd := exec.CommandContext(ctx, program, arguments...)
		// Debian's settings hide these two components, and others would open devices.
		cmd.Env, cmd.WaitDelay = append(os.Environ(), "OMPI_MCA_mtl=ofi", "OMPI_MCA_btl=ofi"), time.Second
		output, err := cmd.Output()
		if err != nil {
			return ""
		}
		return string(output)
	}
	for _, name := range []string{"mpiexec", "mpirun"} {
		if launcher, err := exec.LookPath(name); err == nil {
			return identify(launcher, ask), true
		}
	}
	return mpi{}, false
}

func identify(launcher string, ask asker) mpi {
	bin := filepath.Dir(launcher)
	if resolved, err := filepath.EvalSymlinks(launcher); err == nil {
		bin = filepath.Dir(resolved)
	}
	about := ask(launcher, "--version")
	m := mpi{name: "the MPI", unfit: "is none of MPICH, Open MPI and Intel MPI"}
	if match := intelVersion.FindStringSubmatch(about); match != nil {
		m = intelMPI(match[1], filepath.Dir(bin))
	} else if match := openMPIVersion.FindStringSubmatch(about); match != nil {
		m = openMPI(match[1], ask(filepath.Join(bin, "ompi_info"), "--parsable"))
	} else if match := hydraVersion.FindStringSubmatch(about); match != nil {
		m = mpich(match[1], ask(filepath.Join(bin, "mpichversion"))+about)
	}
	m.launcher = launcher
	return m
}

const withoutLibfabric = "was built without libfabric"

// mpich takes a build that names no device to have the default, which is ch4:ofi.
func mpich(version, build string) mpi {
	m := mpi{name: "MPICH " + version, variables: []variable{{"MPIR_CVAR_CH4_NETMOD", "ofi"}, {"MPIR_CVAR_NOLOCAL", "1"}}}
	if device := mpichDevice.FindStringSubmatch(build); device != nil && (!strings.HasPrefix(device[1], "ch4") || !strings.Contains(device[1], "ofi")) {
		m.unfit = withoutLibfabric
	}
	return m
}

// openMPI takes a build whose components are not known to have them all.
func openMPI(version, components string) mpi {
	has := func(component string) bool {
		return components == "" || strings.Contains(components, "mca:"+component+":")
	}
	m := mpi{name: "Open MPI " + version}
	if !has("mtl:ofi") {
		m.unfit = withoutLibfabric
	}
	// It gives other hosts only the variables that are named.
	ours := slices.DeleteFunc(variablesSet(), func(name string) bool { return !strings.HasPrefix(strings.TrimPrefix(name, "FI_"), "WEFT_") })
	for _, name := range append([]string{"FI_PROVIDER", "FI_PROVIDER_PATH"}, ours...) {
		m.options = append(m.options, "-x", name)
	}
	m.options = append(m.options, strings.Fields("--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include weft")...)
	if !has("btl:ofi") {
		m.caveat = "It lacks btl/ofi, so windows do not use Weft"
		return m
	}
	m.options = append(m.options, strings.Fields("--mca osc sm,rdma --mca btl self,ofi --mca btl_ofi_provider_include weft")...)
	if strings.HasPrefix(version, "4.") {
		m.caveat = "It crashes if a rank calls MPI_Compare_and_swap on itself; for such a program, change sm,rdma to sm,pt2pt"
	}
	return m
}

func intelMPI(version, root string) mpi {
	return mpi{name: "Intel MPI " + version, variables: []variable{{"I_MPI_ROOT", root}, {"I_MPI_FABRICS", "ofi"}}}
}
