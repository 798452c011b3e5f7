package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/weft-fabric/weft/fabric"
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
	settings := fabric.Settings()
	if asJSON {
		reports := make([]settingReport, len(settings))
		for i, s := range settings {
			reports[i] = settingReport(s)
		}
		return writeJSON(out, reports)
	}
	var text strings.Builder
	for _, s := range settings {
		fmt.Fprintf(&text, "# %s: %s\n# %s\n# Config.%s; default: %s\n", strings.Join(s.Variables, ", "), s.Type, s.Help, s.Field, s.Default)
		if s.SetBy != "" {
			fmt.Fprintf(&text, "%s=%q\n", s.SetBy, s.Value)
		}
		text.WriteString("\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}
