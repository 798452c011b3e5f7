package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/cli/bench"
	"github.com/weft-fabric/weft/internal/setting/bytesize"
)

// A benchTable prints each size's row as soon as it is known.
type benchTable struct {
	out      io.Writer
	started  bool
	showsTCP bool // decided by the first row, so that the columns stay under their headings
}

func (t *benchTable) add(plan bench.Plan, r bench.Result) error {
	if !t.started {
		t.showsTCP = chosenProvider(r.Paths) == "tcp"
	}
	var heading, row strings.Builder
	column := func(title, value string) {
		width := max(len(title), 8)
		fmt.Fprintf(&heading, "%*s  ", width, title)
		fmt.Fprintf(&row, "%*s  ", width, value)
	}
	column("size", bytesize.Format(r.Size))
	if r.RoundTrips > 0 {
		column("latency (us)", fmt.Sprintf("%.3f", r.Latency))
	}
	if r.Messages > 0 {
		column("bandwidth (MB/s)", fmt.Sprintf("%.1f", r.Bandwidth))
		column("rate (msg/s)", fmt.Sprintf("%.0f", r.Rate))
	}
	if t.showsTCP {
		rtt, retransmits := tcpFigures(r.Paths)
		column("tcp rtt (us)", fmt.Sprintf("%.0f", rtt))
		column("retransmits", fmt.Sprint(retransmits))
	}
	if len(r.Paths) > 1 {
		heading.WriteString("share of bytes")
		for _, p := range r.Paths {
			fmt.Fprintf(&row, "%s %3.0f%%  ", p.Device, p.Share*100)
		}
	}
	text := strings.TrimRight(row.String(), " ") + "\n"
	if !t.started {
		t.started = true
		text = preamble(plan, r) + "\n" + strings.TrimRight(heading.String(), " ") + "\n" + text
	}
	_, err := io.WriteString(t.out, text)
	return err
}

// tcpFigures returns the longest smoothed round trip of the active paths, and the retransmits of all.
func tcpFigures(paths []bench.Path) (rtt float64, retransmits uint64) {
	for _, p := range paths {
		if p.State == fabric.PathActive {
			rtt = max(rtt, p.SmoothedRTT)
		}
		retransmits += p.Retransmits
	}
	return rtt, retransmits
}

func preamble(plan bench.Plan, r bench.Result) string {
	var text strings.Builder
	fmt.Fprintf(&text, "provider: %s\n", chosenProvider(r.Paths))
	for _, p := range r.Paths {
		state := string(p.State)
		if p.Sealed {
			state += ", sealed"
		}
		if p.Proxied {
			state += ", proxied"
		}
		remote := p.RemoteDevice
		if p.RemoteAddr.IsValid() {
			remote += " at " + p.RemoteAddr.String()
		}
		fmt.Fprintf(&text, "path:     %s %s -> %s (%s)\n", p.Provider, p.Device, remote, state)
	}
	if r.Messages > 0 {
		fmt.Fprintf(&text, "window:   %d\n", plan.Window)
	}
	if plan.Verify {
		text.WriteString("verify:   every byte\n")
	}
	return text.String()
}

func chosenProvider(paths []bench.Path) string {
	for _, p := range paths {
		if p.State == fabric.PathActive {
			return p.Provider
		}
	}
	return "none"
}

// A benchReport is the output of --json.
type benchReport struct {
	Test     bench.Test     `json:"test,omitempty"` // empty for both lat and bw
	Provider string         `json:"provider"`
	Window   int            `json:"window"`
	Verified bool           `json:"verified"`
	Results  []bench.Result `json:"results"`
}

func (b *benchReport) add(plan bench.Plan, r bench.Result) {
	b.Test, b.Provider, b.Window, b.Verified = plan.Test, chosenProvider(r.Paths), plan.Window, plan.Verify
	b.Results = append(b.Results, r)
}
