// Package environment reads settings that are needed before an endpoint opens, by whichever variable sets them.
package environment

import (
	"os"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/setting"
)

// SetBy returns the variable that sets a field of fabric.Config, or is empty.
func SetBy(field string) string {
	settings := fabric.Settings()
	return settings[slices.IndexFunc(settings, func(s fabric.Setting) bool { return s.Field == field })].SetBy
}

// Key returns the shared key, or is empty.
func Key() string { return strings.TrimSpace(setting.Tidy(os.Getenv(SetBy("Key")))) }

// Config is for a plug-in. It overrides only what libfabric's variables would get wrong.
func Config() (config fabric.Config) {
	const all = "^" // it leaves out none
	if SetBy("Provider") == "FI_PROVIDER" {
		config.Provider = all
	}
	level := strings.ToLower(setting.Tidy(os.Getenv("FI_LOG_LEVEL")))
	if !slices.Contains([]string{"", "trace", "info", "debug"}, level) {
		config.LogLevel = "warn" // libfabric passes over a level that it does not know
	}
	return config
}
