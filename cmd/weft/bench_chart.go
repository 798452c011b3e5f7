package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/cli/bench"
	"github.com/weft-fabric/weft/internal/cli/chart"
)

// checkChartFile fails before a long run rather than after it, and leaves an earlier chart alone.
func (c *benchCommand) checkChartFile() error {
	if c.svg == "" {
		return nil
	}
	existing, err := os.Stat(c.svg)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = unix.Access(filepath.Dir(c.svg), unix.W_OK)
	case err == nil && existing.IsDir():
		err = unix.EISDIR
	case err == nil:
		err = unix.Access(c.svg, unix.W_OK)
	}
	if err != nil {
		return fmt.Errorf("--svg %q: %w", c.svg, err)
	}
	return nil
}

func (b *benchReport) chart() chart.Chart {
	latency, rate := "Latency, half a round trip (µs)", "Messages a second"
	if b.Test != "" && b.Test != bench.Latency && b.Test != bench.Bandwidth {
		latency, rate = "Latency, a whole "+string(b.Test)+" (µs)", "Operations a second"
	}
	drawing := chart.Chart{Title: fmt.Sprintf("Weft over %s", b.Provider), Subtitle: b.conditions()}
	add := func(title string, log bool, figure func(bench.Result) float64) {
		series := chart.Series{Name: "Weft"}
		for _, r := range b.Results {
			series.Points = append(series.Points, chart.Point{Size: r.Size, Value: figure(r)})
		}
		drawing.Panels = append(drawing.Panels, chart.Panel{Title: title, Log: log, Series: []chart.Series{series}})
	}
	if b.Results[0].RoundTrips > 0 {
		add(latency, true, func(r bench.Result) float64 { return r.Latency })
	}
	if b.Results[0].Messages > 0 {
		unit, megabytes := "MB/s", 1.0
		if slices.ContainsFunc(b.Results, func(r bench.Result) bool { return r.Bandwidth >= 1000 }) {
			unit, megabytes = "GB/s", 1000
		}
		add("Bandwidth ("+unit+")", false, func(r bench.Result) float64 { return r.Bandwidth / megabytes })
		add(rate, true, func(r bench.Result) float64 { return r.Rate })
	}
	return drawing
}

// conditions are what a reader needs to compare one chart with another.
func (b *benchReport) conditions() string {
	var devices []string
	for _, p := range b.Results[0].Paths {
		if p.State == fabric.PathActive && !slices.Contains(devices, p.Device) {
			devices = append(devices, p.Device)
		}
	}
	parts := []string{cmp.Or(string(b.Test), "lat and bw") + " through " + strings.Join(devices, ", ")}
	if b.Results[0].Messages > 0 {
		parts = append(parts, fmt.Sprintf("%d in flight", b.Window))
	}
	if b.Verified {
		parts = append(parts, "every byte verified")
	}
	return strings.Join(append(parts, "weft "+thisBuild().Version), "; ")
}
