package doctor

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const providerLibrary, coreLibrary = "libweft-fi.so", "libweft-core.so"

type variable struct{ name, value string }

// mpiCommand gives the line that runs a program on Weft under the MPI on PATH. A host may have
// an MPI for other reasons, so no finding is worse than a note.
func mpiCommand(ctx context.Context) []Finding {
	m, found := findMPI(ctx)
	if !found {
		return nil
	}
	plugins := findPlugins()
	switch {
	case m.unfit != "":
		return []Finding{checkMPI.found(Note, "%s at %s %s", m.name, m.launcher, m.unfit).
			mend("to run MPI programs on Weft, put first on PATH an MPICH or Open MPI that has libfabric, or Intel MPI")}
	case plugins == "":
		return []Finding{checkMPI.found(Note, "%s is at %s, but no folder has both %s and %s", m.name, m.launcher, providerLibrary, coreLibrary).
			mend("to run MPI programs on Weft, take them from the archive or run make plugins, and put their folder in FI_PROVIDER_PATH")}
	}
	line := m.commandLine(plugins)
	if strings.Contains(plugins, ":") || !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return []Finding{checkMPI.found(Note, "no command line can be shown for %q and the plug-ins in %q", m.launcher, plugins).
			mend("use paths and names that have no colon or unprintable character")}
	}
	f := checkMPI.found(OK, "%s can use Weft", m.name)
	if m.caveat != "" {
		f.Text += ". " + m.caveat
	}
	f.Command = line
	return []Finding{f}
}

// findPlugins looks in FI_PROVIDER_PATH, and then where an archive, a prefix and a checkout have them.
func findPlugins() string {
	folders := filepath.SplitList(os.Getenv("FI_PROVIDER_PATH"))
	if program, err := os.Executable(); err == nil {
		for _, near := range []string{".", "plugins", "../lib/weft", "../build/plugins"} {
			folders = append(folders, filepath.Join(filepath.Dir(program), near))
		}
	}
	for _, folder := range folders {
		absolute, err := filepath.Abs(folder)
		if folder != "" && err == nil && exists(filepath.Join(absolute, providerLibrary)) && exists(filepath.Join(absolute, coreLibrary)) {
			return absolute
		}
	}
	return ""
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

func (m mpi) commandLine(plugins string) string {
	var words []string
	for _, v := range append([]variable{{"FI_PROVIDER", "weft"}, {"FI_PROVIDER_PATH", plugins}}, m.variables...) {
		words = append(words, v.name+"="+quote(v.value))
	}
	for _, word := range slices.Concat([]string{m.launcher}, m.options, []string{"-n", "2", "./program"}) {
		words = append(words, quote(word))
	}
	return strings.Join(words, " ")
}

var plainWord = regexp.MustCompile(`^[\w./:,+-]+$`)

// quote makes text one word to a POSIX shell.
func quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
