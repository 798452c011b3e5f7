package main

import "github.com/spf13/cobra"

// usageTemplate differs from cobra's in wrapping flags to 80 columns, and in
// leaving out --help, which its reader has found.
const usageTemplate = `Usage:
  {{if .HasAvailableSubCommands}}{{.CommandPath}} COMMAND [flags]{{else}}{{.UseLine}}{{end}}
{{- if .HasExample}}

Examples:
{{.Example}}
{{- end}}
{{- if .HasAvailableSubCommands}}

Commands:
{{- range .Commands}}{{if .IsAvailableCommand}}
  {{rpad .Name .NamePadding}} {{.Short}}
{{- end}}{{end}}
{{- end}}
{{- if .LocalNonPersistentFlags.HasAvailableFlags}}

Flags:
{{.LocalNonPersistentFlags.FlagUsagesWrapped 80 | trimTrailingWhitespaces}}
{{- end}}
{{- if .HasAvailableSubCommands}}

Run '{{.CommandPath}} COMMAND --help' for more.
{{- end}}
`

// newHelpCommand replaces cobra's, for which an unknown topic is a success.
func newHelpCommand(commands []*cobra.Command) *cobra.Command {
	var topics []string
	for _, c := range commands {
		topics = append(topics, cobra.CompletionWithDesc(c.Name(), c.Short))
	}
	var topic *cobra.Command
	return &cobra.Command{
		Use:   "help [COMMAND]",
		Short: "Print the help of a command",
		Args: cobra.MatchAll(cobra.MaximumNArgs(1), func(cmd *cobra.Command, args []string) (err error) {
			topic, _, err = cmd.Root().Find(args)
			return err
		}),
		ValidArgs: topics,
		RunE:      func(*cobra.Command, []string) error { return topic.Help() },
	}
}
