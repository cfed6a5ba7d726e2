package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

func addDryRun(cmd *cobra.Command, into *bool) {
	cmd.Flags().BoolVar(into, "dry-run", false, "say what would change, and change nothing")
}

func addTimeout(cmd *cobra.Command, into *time.Duration) {
	addDuration(cmd.Flags(), into, "timeout", time.Minute, "how long to wait for the store")
}

func addDuration(flags *pflag.FlagSet, into *time.Duration, name string, value time.Duration, usage string) {
	*into = value
	flags.Var(duration{into}, name, usage)
}

func addServiceFlag(flags *pflag.FlagSet, into *string) {
	flags.StringVar(into, "service", "", "the service's `name` (default: the one that runs the distribution)")
}

func addRestartFlags(flags *pflag.FlagSet, restarter *service.Restarter) {
	flags.StringVar(&restarter.Command, "restart-command", "", "a shell `command` that restarts the service")
	addManagerFlags(flags, restarter)
}

func addManagerFlags(flags *pflag.FlagSet, restarter *service.Restarter) {
	addServiceFlag(flags, &restarter.Name)
	managers := choice[service.Manager]{value: &restarter.Manager, options: []service.Manager{service.Systemd, service.OpenRC}}
	flags.Var(managers, "service-manager", "systemd or openrc (default: the one that runs)")
}

// lifetime is a duration flag that takes days and years too, and must be above zero.
type lifetime struct{ value *time.Duration }

func (lifetime) Type() string { return "duration" }

func (l lifetime) String() string {
	if *l.value == 0 {
		return ""
	}
	return pki.FormatDuration(*l.value)
}

func (l lifetime) Set(text string) (err error) {
	*l.value, err = pki.ParseDuration(text)
	return err
}

// duration is a lifetime that may be zero.
type duration struct{ value *time.Duration }

var zeroDuration = regexp.MustCompile(`^(0|(0+(y|d|h|m|s|ms))+)$`)

func (duration) Type() string     { return "duration" }
func (d duration) String() string { return cmp.Or(lifetime(d).String(), "0") }

func (d duration) Set(text string) error {
	if zeroDuration.MatchString(text) {
		*d.value = 0
		return nil
	}
	return lifetime(d).Set(text)
}

// choice is a flag that takes one of a few words.
type choice[T ~string] struct {
	value   *T
	options []T
}

func (c choice[T]) String() string { return string(*c.value) }
func (choice[T]) Type() string     { return "string" }

func (c choice[T]) Set(text string) error {
	if !slices.Contains(c.options, T(text)) {
		return fmt.Errorf("use one of %v", c.options)
	}
	*c.value = T(text)
	return nil
}

func addChoice[T ~string](cmd *cobra.Command, into *T, name, usage string, options []T) {
	words := make([]string, len(options))
	for i, option := range options {
		words[i] = string(option)
	}
	cmd.Flags().Var(choice[T]{value: into, options: options}, name, usage+": "+strings.Join(words, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}
