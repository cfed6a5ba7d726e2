package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/image"
)

func (a *app) checkImageCommand() *cobra.Command {
	var options image.Options
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check-image",
		Short: "Fail if this file system holds any cluster's keys, tokens or datastore",
		Long: `Name every key, token, node password and datastore of k3s, RKE2, k3os, k0s or etcd
that is on this file system, and exit 1 if there is any. Run it as root, as the last
step of an image's build; when baking, as the last step before install.

It also finds data directories that were moved or copied, and tokens, kubeconfigs
and stored secrets that were left in /etc, /opt, /srv, /mnt, logs, cloud-init's
cache, and home and temporary directories. It opens no archive, prints no content,
changes nothing and needs no store.`,
		Example: `  sudo k3spki check-image
  sudo k3spki check-image --root /mnt/image --allow /etc/rancher/k3s/registry.key`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.DataDir = a.DataDir
			if err := options.Validate(); err != nil {
				return node.Usagef("--allow: %w", err)
			}
			findings, err := a.Drivers.CheckImage(cmd.Context(), a.Host.Disk, options)
			if err != nil {
				return fmt.Errorf("checking %s: %w", a.Host.Path("/"), err)
			}
			switch {
			case asJSON:
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(map[string]any{"findings": findings})
			case len(findings) == 0:
				cmd.Println("found no keys, tokens or datastore")
			default:
				for _, finding := range findings {
					cmd.Printf("%s: %s\n", a.Host.Path(finding.Path), finding.What)
				}
			}
			if len(findings) > 0 {
				return fmt.Errorf("every machine from this image would share what was found (%d); build it without starting the service, or delete these, or name those that are meant to stay with --allow", len(findings))
			}
			return err
		},
	}
	cmd.Flags().StringArrayVar(&options.Allow, "allow", nil, "a `path` or pattern in the image to pass over, with all below it (repeatable)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the findings as JSON")
	addServiceFlag(cmd.Flags(), &options.Service)
	return cmd
}
