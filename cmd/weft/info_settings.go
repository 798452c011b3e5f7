package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/job"
)

// settingReport is a [fabric.Setting] with names for JSON.
type settingReport struct {
	Field     string   `json:"field"`
	Variables []string `json:"variables"`
	Type      string   `json:"type"`
	Default   string   `json:"default"`
	Help      string   `json:"help"`
	SetBy     string   `json:"set_by,omitempty"`
	Value     string   `json:"value,omitempty"`
}

// showSettings follows the layout of fi_info -e.
func showSettings(out io.Writer, asJSON bool) error {
	var reports []settingReport
	add := func(config string, settings []fabric.Setting) {
		for _, s := range settings {
			s.Field = config + "." + s.Field
			reports = append(reports, settingReport(s))
		}
	}
	add("fabric.Config", fabric.Settings())
	add("job.Config", job.Settings())
	if asJSON {
		return writeJSON(out, reports)
	}
	var text strings.Builder
	for _, s := range reports {
		fmt.Fprintf(&text, "# %s: %s\n# %s\n# %s; default: %s\n", strings.Join(s.Variables, ", "), s.Type, s.Help, s.Field, s.Default)
		if s.SetBy != "" {
			fmt.Fprintf(&text, "%s=%q\n", s.SetBy, s.Value)
		}
		text.WriteString("\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}
