package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/founder"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/install"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/profile"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
)

// addFounderFlags adds install's flags, and returns what lays them over its profile.
func addFounderFlags(cmd *cobra.Command, installer *install.Installer) func(*profile.Profile) error {
	elect := cmd.Flags().Bool("elect-founder", false, "agree with the other servers on the one that founds the cluster; see k3spki founder --help")
	addDuration(cmd.Flags(), &installer.FounderTerm, "founder-timeout", founder.DefaultTerm, "how long this server gets to come up as the founder")
	return func(p *profile.Profile) error {
		if cmd.Flags().Changed("elect-founder") {
			p.ElectFounder = *elect
		}
		switch {
		case installer.FounderTerm < time.Second:
			return usagef("--founder-timeout is too short for any server to start in")
		case p.ElectFounder && p.Role != identity.RoleServer:
			return usagef("only servers elect a founder; leave --elect-founder out")
		case p.ElectFounder && p.Join == "":
			return usagef("--elect-founder needs --join, for the servers that are not elected")
		}
		return nil
	}
}

func (a *app) founderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "founder",
		Short: "Show or change which server founded the cluster",
		Long: `Servers that run "install --elect-founder --join URL" can all be launched alike.
One claims the right to create the embedded etcd, and "founder confirm", which must
run beside it, marks the cluster founded. The others wait for that mark and join.

A claim that is not confirmed expires, and another server takes over. A mark never
does: only "founder reset" lets the cluster be founded again. An identity that was
imported or rotated counts as marked.

Without a subcommand, this prints what the store says.`,
		Example: `  k3spki founder --cluster prod
  k3spki founder reset --cluster prod`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, l, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			stored, err := readFounder(cmd.Context(), l)
			if err != nil {
				return err
			}
			cmd.Printf("cluster %q %s\n", l.Cluster, stored.Record)
			if stored.State == founder.Claimed && l.Now().After(stored.ExpiresAt) {
				cmd.Println("that time has passed, so the next server to run install takes over")
			}
			return nil
		},
	}
	cmd.AddCommand(a.confirmCommand(), a.markCommand(), a.resetCommand())
	return cmd
}

func (a *app) confirmCommand() *cobra.Command {
	restarter := service.Restarter{Timeout: 2 * time.Minute}
	cmd := &cobra.Command{
		Use:   "confirm",
		Short: "Mark the cluster founded once this server answers, or stop the server",
		Long: `Start this after each install, beside the service; k3spki_node's user data does.
It ends at once on a server that holds no claim.

If the mark cannot be written within --founder-timeout, it takes the server's token
file away and restarts the service, which then cannot come up until install has
found out whether it is still the founder.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !a.host.Exists(founder.ClaimPath) {
				cmd.Println("this server holds no claim")
				return nil
			}
			p, l, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			config, err := k3s.LoadConfig(a.host.Disk, p.Distribution, true, p.DataDir)
			if err != nil {
				return err
			}
			restarter.Host = a.host
			if restarter.Check() != nil {
				a.log.Warn("no service manager is known, so if the cluster is not marked founded in time, you must stop this server by hand; to have that done for you, give --restart-command or --service-manager")
			}
			record, err := founder.Guard{
				Disk: founder.Disk{Host: a.host, Layout: config.Layout}, Ledger: l, Log: a.log,
				Server: founder.Local{Host: a.host, Config: config, Restarter: restarter},
			}.Run(cmd.Context())
			if record.State == founder.Founded {
				cmd.Printf("cluster %q %s\n", l.Cluster, record)
			}
			return err
		},
	}
	addRestartFlags(cmd.Flags(), &restarter)
	return cmd
}

func (a *app) markCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "mark",
		Short: "Record that the cluster exists, so that no server founds it",
		Long: `Run this before giving --elect-founder to a cluster that was founded by hand.
Without it, a new server learns that the cluster exists only if a server answers.`,
		Example: "  k3spki founder mark --cluster prod",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.changeFounder(cmd, dryRun, func(_ *ledger.Ledger, old founder.Record) (founder.Record, error) {
				switch old.State {
				case founder.Founded:
					return old, nil
				case founder.Claimed:
					return old, fmt.Errorf("the cluster %s; to keep what that server made, run `k3spki founder confirm` on it; otherwise stop it, then reset and mark", old)
				default:
					return old.Marked(founder.HostName(), time.Now()), nil
				}
			})
		},
	}
	addDryRun(cmd, &dryRun)
	return cmd
}

func (a *app) resetCommand() *cobra.Command {
	var dryRun, yes bool
	cmd := &cobra.Command{
		Use:   "reset",
		Short: "Let the next server found an empty cluster",
		Long: `Run this when every server and its data are gone for good, as after a destroy.
The next server founds an empty cluster with the same keys. An old server that came
back would be a second cluster, so terminate them all first. To get the data back,
restore an etcd snapshot instead; that needs no reset.`,
		Example: "  k3spki founder reset --cluster prod",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.changeFounder(cmd, dryRun, func(l *ledger.Ledger, old founder.Record) (founder.Record, error) {
				if old.State == founder.Open {
					return old, nil
				}
				if !yes && !dryRun && !typesName(cmd, l.Cluster, fmt.Sprintf("Cluster %q %s. After a reset, the next server founds an empty one.", l.Cluster, old)) {
					return old, errors.New("not confirmed, so nothing was changed; type the cluster's name, or pass --yes")
				}
				return old.Reset(founder.HostName(), time.Now()), nil
			})
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	addDryRun(cmd, &dryRun)
	return cmd
}

func (a *app) changeFounder(cmd *cobra.Command, dryRun bool, change func(*ledger.Ledger, founder.Record) (founder.Record, error)) error {
	ctx := cmd.Context()
	_, l, err := a.open(ctx)
	if err != nil {
		return err
	}
	stored, err := readFounder(ctx, l)
	// A damaged founder secret is there to be replaced.
	if err != nil && (!errors.Is(err, identity.ErrDamaged) || stored == founder.Stored{}) {
		return err
	}
	next, err := change(l, stored.Record)
	if err == nil && !dryRun && next.Serial != stored.Serial {
		_, err = stored.Replace(ctx, l, next)
	}
	if err == nil {
		cmd.Printf("%scluster %q %s\n", tense(dryRun, "", "would record: "), l.Cluster, next)
	}
	return err
}

func readFounder(ctx context.Context, l *ledger.Ledger) (founder.Stored, error) {
	stored, err := founder.Read(ctx, l)
	if err == nil && stored.State == founder.Absent {
		// A mistyped name or region must not look like success.
		_, err = ledger.Read[identity.Record](ctx, l, identity.KindAgentToken)
	}
	return stored, err
}
