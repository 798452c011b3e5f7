package fabric

import "github.com/weft-fabric/weft/fabric/provider"

// Providers returns those that config selects, with the settings that [Open] would
// give them, for a program that tests or wraps them. It opens none, so some may not
// work here; [Inspect] tells which.
func Providers(config Config) ([]provider.Provider, error) {
	setup, err := prepare(config)
	if err != nil {
		return nil, &OpError{Op: "select providers", Err: err}
	}
	defer setup.log.close()

	var selected []provider.Provider
	for _, c := range setup.choices {
		if c.selected {
			selected = append(selected, confined{c, setup.rails})
		}
	}
	return selected, nil
}

// confined keeps a provider to the configured rails, unless it is told of others.
type confined struct {
	provider.Provider
	rails []string
}

func (c confined) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	if len(options.Rails) == 0 {
		options.Rails = c.rails
	}
	return c.Provider.Open(host, options)
}
