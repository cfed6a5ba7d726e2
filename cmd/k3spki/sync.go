package main

import (
	"context"
	"fmt"
	"net"
	"reflect"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/journal"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/profile"
)

func (a *app) syncCommand() *cobra.Command {
	var (
		settings             syncSettings
		watch, dryRun, retry bool
		patience             time.Duration
		metricsAddress       string
	)
	cmd := &cobra.Command{
		Use:   "sync",
		Short: "Carry rotations into the running cluster, and renew this node's certificates",
		Long: `Take this node's steps towards what the store holds, and renew its certificates
when they are due. Run it on every node: servers agree through the Kubernetes API,
restart one at a time, and agents follow. It is safe to kill at any point.

Without --watch it ends once the next step is not its own. Renewal needs no store
and no earlier install.

Exit status: 0 if the node is settled, 1 if it needs attention, 3 if it is
waiting for other nodes, the grace period or the maintenance window. --dry-run
exits 0 whatever it finds; status gives the verdict.`,
		Example: `  k3spki sync --watch --metrics-address :9478
  k3spki sync --watch --maintenance-window "Sat,Sun 02:00-05:00 UTC"
  k3spki sync --dry-run

  # After a leak: retire old trust without the grace period.
  k3spki sync --grace 0s --wait 30m`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			if metricsAddress != "" && !isHostPort(metricsAddress) {
				return usagef("--metrics-address takes HOST:PORT or :PORT, such as :9478, not %.80q", metricsAddress)
			}
			node, err := a.node(cmd, &settings, !watch, dryRun)
			if err != nil {
				return err
			}
			if dryRun {
				outlook, err := node.Look(ctx)
				if err != nil {
					return err
				}
				for _, warning := range outlook.Report.Warnings {
					cmd.Println("warning:", warning)
				}
				cmd.Println(outlook.Report.Conclusion())
				return nil
			}
			if err := journal.Update(a.host, func(j *journal.Journal) {
				if retry {
					j.Memory = j.Memory.Forgiven()
				}
				if watch {
					j.Flags = settings.given()
				}
			}); err != nil {
				return err
			}
			if retry {
				if err := etcd.Forgive(a.host); err != nil {
					return err
				}
			}
			l := loop.Loop{Node: node, Poll: min(settings.interval, idlePoll), LockFile: a.host.Path(journal.LockPath), Log: a.log}
			if watch {
				l.Node = &reinstallable{profile: a.profile, open: func() (loop.Node, error) { return a.node(cmd, &settings, false, false) }}
				return a.watch(ctx, &l, metricsAddress)
			}
			outlook, err := l.Run(ctx, patience)
			if outlook.Apply == nil {
				return err
			}
			cmd.Println(outlook.Report.Conclusion())
			if err != nil {
				return err
			}
			return exitFor(outlook.Verdict)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&watch, "watch", false, "keep running")
	addDuration(flags, &patience, "wait", 0, "without --watch, how long to wait for other nodes' steps")
	flags.BoolVar(&retry, "retry", false, "try again what a restart has failed to do")
	flags.StringVar(&metricsAddress, "metrics-address", "", "with --watch, serve Prometheus metrics on this `HOST:PORT`")
	settings.addFlags(cmd)
	addDryRun(cmd, &dryRun)
	cmd.MarkFlagsMutuallyExclusive("watch", "dry-run")
	return cmd
}

func isHostPort(address string) bool {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return err == nil
}

// idlePoll is the time between two looks at the node and its cluster, which call no store.
const idlePoll = 30 * time.Second

func (a *app) watch(ctx context.Context, l *loop.Loop, metricsAddress string) error {
	// The heap is small, so to collect it early costs little.
	debug.SetGCPercent(50)
	if metricsAddress != "" {
		l.Metrics = new(loop.Metrics)
		address, err := l.Metrics.Serve(ctx, metricsAddress)
		if err != nil {
			return fmt.Errorf("%w; give another --metrics-address", err)
		}
		a.log.Info("serving metrics", "address", address.String())
	}
	l.Watch(ctx)
	return nil
}

// reinstallable opens its node again when install records another lineage or other
// settings, as it does when a cluster that was only being renewed is adopted.
type reinstallable struct {
	profile func() (profile.Profile, error)
	open    func() (loop.Node, error)

	last profile.Profile
	node loop.Node
}

func (r *reinstallable) Look(ctx context.Context) (loop.Outlook, error) {
	p, err := r.profile()
	// The serials do not count: the open node raises them itself.
	for kind, mark := range p.Seen {
		p.Seen[kind] = identity.Mark{Lineage: mark.Lineage}
	}
	if err == nil && (r.node == nil || !reflect.DeepEqual(p, r.last)) {
		var node loop.Node
		if node, err = r.open(); err == nil {
			r.node, r.last = node, p
		}
	}
	if err != nil {
		return loop.Outlook{}, err
	}
	return r.node.Look(ctx)
}
