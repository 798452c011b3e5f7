package main

import "github.com/spf13/cobra"

func newConformCommand() *cobra.Command { return &cobra.Command{Use: "conform", Hidden: true} }
