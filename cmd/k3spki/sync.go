package main

import (
	"cmp"
	"context"
	"net"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
)

// syncCommand is one run of sync.
type syncCommand struct {
	*app

	settings             syncFlags
	watch, dryRun, retry bool
	wait                 time.Duration
	metricsAddress       string
	healthAddress        string
}

func (a *app) syncCommand() *cobra.Command {
	s := &syncCommand{app: a}
	cmd := &cobra.Command{
		Use:   "sync",
		Short: "Roll rotations out to the running cluster, and renew this node's certificates",
		Long: `Bring this node up to date with the store, and renew its certificates when they
are due. Run it on every node. The servers agree through the Kubernetes API and
restart one at a time, and then admit the agents in waves. It is safe to kill at
any point.

Without --watch it ends once this node has no step left to take. Renewal needs no
store and no earlier install.

A --restart-command restarts the service that $K3SPKI_SERVICE names, and need not
wait for it. The parts of --user-managed are service-keys, server-ca, client-ca,
front-proxy, cluster-signing, supervisor-certificate, api-certificate,
kubelet-certificate, etcd-certificates and component-certificates.

After install --autoscaling, --watch also leaves the cluster when the node's
group starts to end it. It extends the lifecycle hook leave-cluster meanwhile, for
up to ten minutes beyond --drain-timeout and --pause, and then completes it. A
server deletes each Node that is not Ready and is named after an instance that EC2
says is terminated.

Exit status: 0 if the node has no step left, 1 if it needs attention, 3 if it is
waiting for other nodes, workloads, the grace period or the maintenance window.
--dry-run exits 0 whatever it finds; status gives the verdict.`,
		Example: `  k3spki sync --watch --metrics-address :9478 --health-address :9478
  k3spki sync --watch --maintenance-window "Sat,Sun 02:00-05:00 UTC"
  k3spki sync --dry-run

  # After a leak: retire old trust at once, whatever that breaks.
  k3spki sync --grace 0s --ignore-workloads --wait 30m`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.run(cmd) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&s.watch, "watch", false, "keep running")
	addDuration(flags, &s.wait, "wait", 0, "without --watch, how long to wait for other nodes' steps")
	flags.BoolVar(&s.retry, "retry", false, "try again what a restart has failed to do")
	flags.StringVar(&s.metricsAddress, "metrics-address", "", "with --watch, serve Prometheus metrics on this `HOST:PORT`")
	flags.StringVar(&s.healthAddress, "health-address", "", "with --watch, serve /healthz for a load balancer on this `HOST:PORT`")
	s.settings.addTo(cmd)
	s.settings.addLeavingTo(cmd)
	addDryRun(cmd, &s.dryRun)
	cmd.MarkFlagsMutuallyExclusive("watch", "dry-run")
	return cmd
}

func (s *syncCommand) run(cmd *cobra.Command) error {
	ctx := cmd.Context()
	if err := s.checkAddresses(); err != nil {
		return err
	}
	if !s.watch {
		if err := s.settings.inherit(s.Target); err != nil {
			return err
		}
	}
	options, err := s.settings.parse()
	if err != nil {
		return err
	}
	options.ReadOnly = s.dryRun
	// A watcher opens the node for itself, but a mistake is best reported at once.
	opened, err := s.Open(ctx, options)
	if err != nil {
		return err
	}
	if s.dryRun {
		return printNextStep(cmd, opened)
	}
	if s.retry {
		if err := s.ClearFailures(ctx); err != nil {
			return err
		}
	}
	if s.watch {
		return s.keepRunning(ctx, options)
	}
	once, err := s.Loop(opened, options)
	if err != nil {
		return err
	}
	observation, err := once.Run(ctx, s.wait)
	if observation.Apply == nil {
		return err // the node could not be observed
	}
	if observation.OnlyOthersLag {
		cmd.Println("this server has no step left; the cluster waits for", observation.Report.Next)
		return err
	}
	cmd.Println(observation.Report.Conclusion())
	return cmp.Or(err, exitFor(observation.Verdict))
}

func printNextStep(cmd *cobra.Command, opened loop.Node) error {
	observation, err := opened.Observe(cmd.Context())
	if err != nil {
		return err
	}
	for _, warning := range observation.Report.Warnings {
		cmd.Println("warning:", warning)
	}
	cmd.Println(observation.Report.Conclusion())
	return nil
}

func (s *syncCommand) keepRunning(ctx context.Context, options node.SyncOptions) error {
	// The heap is small, so to collect it early costs little.
	debug.SetGCPercent(50)
	watcher, err := s.Loop(s.Watched(ctx, options), options)
	if err != nil {
		return err
	}
	if err := s.serve(ctx, watcher, options); err != nil {
		return err
	}
	if err := s.RecordFlags(ctx, s.settings.given()); err != nil {
		return err
	}
	leaving := s.settings.leaving
	leaving.Timeout += leaving.DrainTimeout + options.Pause
	var lifecycle sync.WaitGroup
	lifecycle.Go(func() { s.LeaveWhenEnded(ctx, options, leaving) })
	watcher.Watch(ctx)
	lifecycle.Wait()
	return nil
}

func isHostPort(address string) bool {
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return false
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return err == nil
}
