// Package doctor finds what would slow or break a job, and says how to mend it.
//
// [Examine] looks at this host, and sends nothing to any network address. [Compare]
// runs on two hosts at once, and tries every pair of their rails. A check probes
// where it can, and says nothing where its subject does not apply.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/fabric"
)

// A Severity says how much a finding matters.
type Severity string

// The severities, mildest first.
const (
	OK      Severity = "ok"
	Note    Severity = "note"    // may be what was meant
	Warning Severity = "warning" // jobs run, but slower or not as configured
	Error   Severity = "error"   // jobs fail or hang
)

// A Finding is one result of a check.
type Finding struct {
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Text     string   `json:"text"`
	Mend     string   `json:"mend,omitempty"`    // empty only for OK
	Command  string   `json:"command,omitempty"` // a line for a shell, all printable
}

// A check names its findings. Scripts may rely on the names.
type check string

const (
	checkSettings    check = "settings"
	checkProviders   check = "providers"
	checkDirectCopy  check = "direct-copy"
	checkDescriptors check = "descriptors"
	checkRDMA        check = "rdma"
	checkMemlock     check = "memlock"
	checkBuffers     check = "buffers"
	checkSubnets     check = "subnets"
	checkMTU         check = "mtu"
	checkMPI         check = "mpi"
	checkPairs       check = "pairs"
)

func (c check) found(severity Severity, format string, args ...any) Finding {
	return Finding{Check: string(c), Severity: severity, Text: fmt.Sprintf(format, args...)}
}

func (f Finding) mend(format string, args ...any) Finding {
	f.Mend = fmt.Sprintf(format, args...)
	return f
}

// orOK adds an OK finding, unless a finding is worse than a note.
func (c check) orOK(findings []Finding, format string, args ...any) []Finding {
	if Count(findings, Warning)+Count(findings, Error) > 0 {
		return findings
	}
	return slices.Insert(findings, 0, c.found(OK, format, args...))
}

// Count returns how many findings have the severity.
func Count(findings []Finding, severity Severity) (n int) {
	for _, f := range findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// Examine checks this host, with the settings in the environment. The function
// prober gives a command that calls [Probe].
func Examine(ctx context.Context, prober func(context.Context) *exec.Cmd) []Finding {
	forMPI := mpiCommand(ctx)
	info, err := fabric.Inspect(fabric.Config{})
	findings := settings(err)
	if err != nil {
		// What else matters depends on the settings.
		return append(findings, descriptors())
	}
	rails := railsOf(info)
	findings = append(findings, providers(info, rails)...)
	if works(info, "shm") {
		findings = append(findings, directCopy(ctx, prober))
	}
	return slices.Concat(findings, []Finding{descriptors()}, rdma(info, rails), buffers(rails), subnets(rails), forMPI)
}

// The library's errors give a cause, and most then give the mend in the imperative.
var mendStart = regexp.MustCompile(`[:;] (add|check|choose|create|give|if|install|let|load|make|modprobe|name|pass|raise|rebuild|run|select|set|switch|unset|use|widen|write) [^"]*$`)

// explain turns one of the library's errors into a finding.
func (c check) explain(severity Severity, message, otherwise string) Finding {
	text, mend := strings.TrimSpace(message), otherwise
	if at := mendStart.FindStringIndex(text); at != nil {
		text, mend = text[:at[0]], text[at[0]+len("; "):]
	}
	return Finding{Check: string(c), Severity: severity, Text: text, Mend: mend}
}

// withoutOp strips the name of the library's operation from an error.
func withoutOp(err error) error {
	if op, ok := errors.AsType[*fabric.OpError](err); ok {
		return op.Err
	}
	return err
}
