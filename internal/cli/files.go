package cli

import "github.com/spf13/cobra"

func newFilesCommand(*kubeFlags) *cobra.Command { return &cobra.Command{Use: "files", Hidden: true} }
