package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leave"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/served"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/window"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

const defaultPause = 30 * time.Second

// syncFlags are the flags that decide what sync does, and so what status says.
type syncFlags struct {
	flags *pflag.FlagSet

	// options lacks what the texts below have to be parsed for.
	options        node.SyncOptions
	leaving        leave.Options
	renewBetween   string
	window         string
	userManaged    string
	maxUnavailable string
}

func (s *syncFlags) addTo(cmd *cobra.Command) {
	s.flags = pflag.NewFlagSet("", pflag.ContinueOnError)
	addDuration(s.flags, &s.options.Interval, "interval", records.DefaultInterval,
		"the time between two readings of the store; unless you set it, nodes learn of a change from the cluster where they can")
	s.flags.StringVar(&s.renewBetween, "renew-between", "50,80", "renew each certificate between these `percentages` of its life")
	s.flags.StringVar(&s.window, "maintenance-window", "", "restart only in this `window`, such as \"Sat,Sun 02:00-05:00 UTC\"")
	addDuration(s.flags, &s.options.Grace, "grace", 24*time.Hour, "how long old CAs and keys stay trusted once every node runs the new ones")
	s.flags.BoolVar(&s.options.IgnoreWorkloads, "ignore-workloads", false, "retire old CAs and keys even if pods or tokens in Secrets still depend on them")
	addDuration(s.flags, &s.options.Pause, "pause", defaultPause, "the time between two servers' restarts")
	addDuration(s.flags, &s.options.Restarter.Timeout, "restart-timeout", 10*time.Minute, "how long a restart may take")
	s.flags.StringVar(&s.maxUnavailable, "max-unavailable", "10%", "on a server, how many agents may restart at once: a `count` or a percentage")
	s.flags.StringVar(&s.userManaged, "user-managed", "", "the `parts` that the service gets from you and not from k3spki, such as service-keys,api-certificate")
	addRestartFlags(s.flags, &s.options.Restarter)
	cmd.Flags().AddFlagSet(s.flags)
}

// given returns the flags that are not at their defaults.
func (s *syncFlags) given() map[string]string {
	given := map[string]string{}
	s.flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			given[flag.Name] = flag.Value.String()
		}
	})
	return given
}

// inherit takes the flags that were not given from the node's `sync --watch`.
func (s *syncFlags) inherit(target node.Target) error {
	recorded, err := target.RecordedFlags()
	if err != nil {
		return err
	}
	for name, value := range recorded {
		flag := s.flags.Lookup(name)
		if flag == nil || flag.Changed {
			continue
		}
		if err := flag.Value.Set(value); err != nil {
			return fmt.Errorf("--%s in %s: %w", name, state.JournalPath, err)
		}
	}
	return nil
}

func (s *syncFlags) parse() (node.SyncOptions, error) {
	options := s.options
	options.Now = time.Now
	options.FixedInterval = s.flags.Changed("interval")
	if options.Interval <= 0 || options.Restarter.Timeout <= 0 {
		return options, node.Usagef("--interval and --restart-timeout must be above zero")
	}
	var err error
	if options.Renewal, err = parseRenewal(s.renewBetween); err != nil {
		return options, err
	}
	if options.UserManaged, err = served.ParseParts(s.userManaged); err != nil {
		return options, node.Usagef("--user-managed: %w", err)
	}
	if options.MaxUnavailable, err = rollout.ParseLimit(s.maxUnavailable); err != nil {
		return options, node.Usagef("--max-unavailable: %w", err)
	}
	if options.Window, err = window.Parse(s.window); err != nil {
		return options, node.Usagef("--maintenance-window: %w", err)
	}
	return options, nil
}

func parseRenewal(text string) (pki.RenewalWindow, error) {
	var renewal pki.RenewalWindow
	var rest string
	numbers := strings.NewReplacer("%", "", ",", " ", "-", " ").Replace(text)
	if count, _ := fmt.Sscan(numbers, &renewal.From, &renewal.To, &rest); count != 2 {
		return renewal, node.Usagef("--renew-between takes two percentages, such as 50,80")
	}
	if err := renewal.Validate(); err != nil {
		return renewal, node.Usagef("--renew-between: %w", err)
	}
	return renewal, nil
}
