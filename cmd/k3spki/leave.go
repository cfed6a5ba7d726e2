package main

import (
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/k3spki/terraform-provider-k3spki/internal/node"
)

// leaveTimeout is the default of --timeout. Each try of sync's has that long besides its drain and pause.
const leaveTimeout = 10 * time.Minute

func (a *app) leaveCommand() *cobra.Command {
	settings := syncFlags{flags: pflag.NewFlagSet("", pflag.ContinueOnError)}
	cmd := &cobra.Command{
		Use:   "leave",
		Short: "Drain this node and take it out of its cluster, with its etcd member",
		Long: `Take this node of k3s or RKE2 out of its cluster for good. It needs no store.

The node fails its health check, sync takes no further step, and the pods are
evicted within their disruption budgets, for at most --drain-timeout. A server
then waits for the rollout's lease, so that no other restarts or leaves with it,
and has its etcd member removed. Once another server confirms that, it stops its
service and deletes its Node. An agent only stops, as it may not delete its Node.

A server refuses if it is the last, or if etcd would lose its quorum. It then
goes on as before. If leave is cut short, run it again. Afterwards install keeps
the service from starting, and says how to let the node join again.

After install --autoscaling, sync --watch does all this by itself when the
node's group starts to end it. Flags that you leave out are those of sync --watch.`,
		Example: `  k3spki leave --dry-run
  k3spki leave --drain-timeout 5m`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.leave(cmd, &settings) },
	}
	addDuration(settings.flags, &settings.options.Pause, "pause", defaultPause, "how long a server fails its health check before it goes, for balancers to notice")
	addManagerFlags(settings.flags, &settings.options.Restarter)
	settings.addLeavingTo(cmd)
	cmd.Flags().Var(lifetime{&settings.leaving.Timeout}, "timeout", "how long all of it may take")
	addDryRun(cmd, &settings.options.ReadOnly)
	return cmd
}

// addLeavingTo adds the flags that leave shares with sync --watch.
func (s *syncFlags) addLeavingTo(cmd *cobra.Command) {
	s.leaving.Timeout = leaveTimeout
	addDuration(s.flags, &s.leaving.DrainTimeout, "drain-timeout", 2*time.Minute, "when leaving, how long pods get to go; 0 evicts none")
	s.flags.StringVar(&s.options.Restarter.StopCommand, "stop-command", "", "when leaving, a shell `command` that stops the service")
	cmd.Flags().AddFlagSet(s.flags)
}

func (a *app) leave(cmd *cobra.Command, settings *syncFlags) error {
	if err := settings.inherit(a.Target); err != nil {
		return err
	}
	options, leaving := settings.options, settings.leaving
	if leaving.Timeout <= max(leaving.DrainTimeout, options.Pause) {
		return node.Usagef("--timeout must be longer than --drain-timeout and --pause")
	}
	options.Now = time.Now
	options.Restarter.Timeout = leaving.Timeout
	departed, err := a.Leave(cmd.Context(), options, leaving)
	switch {
	case err != nil:
		return err
	case options.ReadOnly:
		cmd.Println(departed.Name, "can leave")
	case departed.IsAgent:
		cmd.Printf("%s has left; delete its Node with `kubectl delete node %[1]s`\n", departed.Name)
	default:
		cmd.Println(departed.Name, "has left, and its Node is deleted")
	}
	return nil
}
