package main

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/fabric"
)

type infoCommand struct {
	provider        string
	list, env, json bool
}

func newInfoCommand() *cobra.Command {
	var c infoCommand
	cmd := &cobra.Command{
		Use:   "info",
		Short: "Show providers, devices and the node identity",
		Long: "Show the node identity and each provider's rails, or why it is unusable.\n" +
			"The exit status is 1 if an endpoint could not be opened.",
		Example: "  weft info\n  weft info -p tcp --json\n  weft info -e",
		Args: cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
			if c.env && (c.list || c.provider != "") {
				return errors.New("--env goes with neither --list nor --provider")
			}
			return nil
		}),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.env {
				return showSettings(cmd.OutOrStdout(), c.json)
			}
			return c.showProviders(cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&c.provider, "provider", "p", "", "show only the provider `NAME`, whatever FI_PROVIDER says")
	flags.BoolVarP(&c.list, "list", "l", false, "list every provider on one line each, whatever FI_PROVIDER says")
	flags.BoolVarP(&c.env, "env", "e", false, "describe the environment variables")
	flags.BoolVar(&c.json, "json", false, "print JSON")
	return cmd
}

func (c infoCommand) showProviders(out io.Writer) error {
	config := configFor(c.provider)
	if c.list {
		config.Provider = cmp.Or(c.provider, "^") // leave out none
	}
	info, err := fabric.Inspect(config)
	if err != nil {
		return err
	}
	if c.provider != "" {
		info.Providers = slices.DeleteFunc(info.Providers, func(p fabric.ProviderInfo) bool { return !p.Selected })
	}
	report := hostReportOf(info, !c.list)
	switch {
	case c.json:
		err = writeJSON(out, report)
	case c.list:
		_, err = io.WriteString(out, report.list())
	default:
		_, err = io.WriteString(out, report.String())
	}
	if err != nil || c.list {
		return err
	}
	return info.Err
}

// configFor selects exactly what --provider names, if it names anything.
func configFor(provider string) fabric.Config {
	config := fabric.Config{Provider: provider}
	if provider != "" {
		config.EFAShmTransfer = new(false) // or efa would bring shm along
	}
	return config
}
