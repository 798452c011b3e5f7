package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/cli/doctor"
	"github.com/weft-fabric/weft/internal/cli/progress"
)

type doctorReport struct {
	Complete bool             `json:"complete"` // false if the other host was not tried
	Errors   int              `json:"errors"`
	Warnings int              `json:"warnings"`
	Findings []doctor.Finding `json:"findings"`
	Pairs    []doctor.Pair    `json:"pairs,omitempty"`
}

func (r *doctorReport) count(complete bool) {
	r.Complete, r.Errors, r.Warnings = complete, doctor.Count(r.Findings, doctor.Error), doctor.Count(r.Findings, doctor.Warning)
}

// A style is how to lay out text. The zero value suits a pipe, where grep wants whole lines.
type style struct {
	width  int
	colour bool
}

func styleOf(file *os.File) (s style) {
	if size, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ); err == nil {
		s.width = int(size.Col)
	}
	s.colour = progress.IsTerminal(file) && os.Getenv("NO_COLOR") == ""
	return s
}

var severityColours = map[doctor.Severity]int{doctor.OK: 32, doctor.Note: 36, doctor.Warning: 33, doctor.Error: 31}

func (r *doctorReport) text(s style) string {
	const indent = len("warning  descriptors  ")
	var text strings.Builder
	for _, f := range r.Findings {
		severity := fmt.Sprintf("%-7s", f.Severity)
		if s.colour {
			severity = fmt.Sprintf("\x1b[%dm%s\x1b[0m", severityColours[f.Severity], severity)
		}
		fmt.Fprintf(&text, "%s  %-11s  %s\n", severity, f.Check, s.wrap(f.Text, indent))
		if f.Mend != "" {
			fmt.Fprintf(&text, "%*s%s\n", indent, "mend: ", s.wrap(f.Mend, indent))
		}
		if f.Command != "" { // unbroken, so that it can be copied
			fmt.Fprintf(&text, "%*s%s\n", indent, "run: ", f.Command)
		}
	}
	if len(r.Pairs) > 0 {
		text.WriteString("\n" + pairTable(r.Pairs))
	}
	switch {
	case r.Errors+r.Warnings > 0:
		fmt.Fprintf(&text, "\n%s, %s\n", counted(r.Errors, "error"), counted(r.Warnings, "warning"))
	case r.Complete:
		text.WriteString("\nNo problems found.\n")
	}
	return text.String()
}

// wrap breaks text between words, to continue at the indent.
func (s style) wrap(text string, indent int) string {
	var lines []string
	for word := range strings.FieldsSeq(printable(text)) {
		if last := len(lines) - 1; last >= 0 && (s.width == 0 || indent+len(lines[last])+1+len(word) < s.width) {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return strings.Join(lines, "\n"+strings.Repeat(" ", indent))
}

func pairTable(pairs []doctor.Pair) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\there\tthere\tMTU\tout\tin\tround trip\tlargest packet\tMbit/s out/in")
	for _, p := range pairs {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s/%s\t%s\t%s\t%s\t%s\t%s/%s", printable(p.Local.Provider), p.Local, printable(p.Remote.String()),
			measured("%d", p.Local.MTU), measured("%d", p.Remote.MTU), outcomeOf(p.Outbound), outcomeOf(p.Inbound),
			measured("%.3f ms", p.RoundTrip().Seconds()*1000), measured("%d B", p.LargestPacket()), rateOf(p.Outbound), rateOf(p.Inbound))
		if p.Through != "" {
			fmt.Fprintf(table, " (through %s)", p.Through)
		}
		if !p.Matters(pairs) {
			fmt.Fprint(table, " (not needed)")
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // a Builder takes every write
	return text.String()
}

// measured shows a dash for a figure that was not measured.
func measured[T int | float64](format string, figure T) string {
	if figure == 0 {
		return "-"
	}
	return fmt.Sprintf(format, figure)
}

func rateOf(t doctor.EchoResult) string {
	if t.Rate < 10 {
		return measured("%.2f", t.Rate)
	}
	return measured("%.0f", t.Rate)
}

func outcomeOf(t doctor.EchoResult) string {
	switch {
	case t.Works():
		return "ok"
	case t.Connected:
		return fmt.Sprintf("up to %d B", t.Carried)
	}
	return "no"
}
