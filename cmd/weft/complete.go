package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var shells = []string{"bash", "zsh", "fish"}

func newCompletionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print a script that completes commands in a shell",
		Long: "Print a script with which a shell completes commands, flags and their values.\n" +
			"Put one of these lines in the shell's start-up file. bash needs the package\n" +
			"bash-completion, and zsh needs compinit.",
		Example: "  source <(weft completion bash)\n" +
			"  source <(weft completion zsh)\n" +
			"  weft completion fish | source",
		ValidArgs: shells,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || !slices.Contains(shells, args[0]) {
				return errors.New("name one shell: bash, zsh or fish")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			switch root, out := cmd.Root(), cmd.OutOrStdout(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			default:
				return root.GenFishCompletion(out, true)
			}
		},
	}
}

// flagValues are worth offering for a flag of this name, in any command.
var flagValues = map[string][]string{
	"provider": {"shm", "tcp", "verbs", "efa"},
	"size":     {"8", "64", "512", "4K", "16K", "64K", "256K", "1M", "16M"},
	"wait":     {"10s", "2m", "10m", "1h"},
}

// completeValues offers file names only where a flag's usage asks for one,
// whereas cobra would offer them for every word.
func completeValues(root *cobra.Command) {
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	for _, cmd := range root.Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if complete := completerFor(flag); complete != nil {
				_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // unless the command has its own
			}
		})
	}
}

func completerFor(flag *pflag.Flag) cobra.CompletionFunc {
	switch placeholder, _ := pflag.UnquoteUsage(flag); {
	case placeholder == "FILE":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	case placeholder == "DIR":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case flagValues[flag.Name] != nil:
		return completeList(flagValues[flag.Name])
	}
	return nil
}

// completeList completes the last item of a list with commas.
func completeList(values []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
		earlier := typed[:strings.LastIndexByte(typed, ',')+1]
		for _, value := range values {
			if strings.HasPrefix(earlier+value, typed) {
				offers = append(offers, earlier+value)
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}
