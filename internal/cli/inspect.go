package cli

import "github.com/spf13/cobra"

func newInspectCommands(*kubeFlags) []*cobra.Command { return nil }
