package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/atomicfile"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

func (a *app) kubeconfigCommand() *cobra.Command {
	var (
		request = identity.CredentialRequest{Validity: identity.DefaultCredentialValidity}
		out     string
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print a short-lived kubeconfig for a user and groups",
		Long: `Sign a short-lived client certificate with the stored client CA, and print a
kubeconfig that holds it. The cluster is not contacted, and need not be running.

This reads the cluster's ca secret. Kubernetes cannot revoke the certificate, so
keep --validity short.`,
		Example: `  k3spki kubeconfig --cluster prod --server https://k8s.example.com:6443 --out prod.yaml
  k3spki kubeconfig --cluster prod --user jo --group viewers --validity 8h`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			request = request.WithDefaults()
			if err := request.Validate(); err != nil {
				return node.UsageError{Err: err}
			}
			_, cluster, err := a.Cluster(cmd.Context())
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			text, err := kubeconfig(ctx, cluster, request)
			if err != nil {
				return err
			}
			if out == "" {
				_, err = fmt.Fprint(cmd.OutOrStdout(), text.Reveal())
				return err
			}
			if err := atomicfile.Write(out, []byte(text.Reveal()), 0o600); err != nil {
				return fmt.Errorf("writing %s: %w; give --out a file in a directory that you can write to", out, cmp.Or(errors.Unwrap(err), err))
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Server, "server", "", "the API server's `URL` (default "+identity.DefaultServer+")")
	flags.StringVar(&request.User, "user", "", "the user's `name` (default: "+identity.AdminUser+", in "+identity.AdminGroup+" unless --group is given)")
	flags.StringArrayVar(&request.Groups, "group", nil, "a `group` of the user; repeat it for more")
	flags.Var(lifetime{&request.Validity}, "validity", "how long the certificate lasts, at most 30d")
	flags.BoolVar(&request.IncludeRetired, "include-retired", false, "also trust the retired roots, to reach a cluster that has not left them; never after a leak")
	flags.StringVar(&out, "out", "", "a private `file` to write instead of printing; --root does not apply to it")
	addTimeout(cmd, &timeout)
	return cmd
}

func kubeconfig(ctx context.Context, cluster *ledger.Ledger, request identity.CredentialRequest) (pki.Secret, error) {
	ca, err := ledger.Read[*identity.CA](ctx, cluster, identity.KindCA)
	if err != nil {
		return pki.Secret{}, err
	}
	credential, err := ca.Credential(request, time.Now())
	if err != nil {
		return pki.Secret{}, err
	}
	return distro.Kubeconfig(credential)
}
