package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
)

func (a *app) exportCommand() *cobra.Command {
	var (
		out     string
		timeout time.Duration
		dryRun  bool
	)
	cmd := &cobra.Command{
		Use:   "export --out DIR",
		Short: "Write the current CAs and service keys to a directory",
		Long: `Write the whole current tls tree to DIR/tls, with private keys. It is the layout
that "k3s certificate rotate-ca --path DIR" takes. Root keys and tokens are not
included. Delete the directory when you are done with it.`,
		Example: `  k3spki export --cluster prod --out /root/rotate
  k3s certificate rotate-ca --path /root/rotate`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if out == "" {
				return node.Usagef("give the directory to write to with --out")
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			files, err := a.Export(ctx, out, dryRun)
			if err != nil {
				return err
			}
			printFiles(cmd, host.New(out), files, dryRun)
			return nil
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "the `directory` to write to; --root does not apply to it")
	addTimeout(cmd, &timeout)
	addDryRun(cmd, &dryRun)
	return cmd
}
