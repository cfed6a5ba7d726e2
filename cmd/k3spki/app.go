package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/drivers"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/gate"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
)

// app is what all commands share.
type app struct {
	// Target is the node that the common flags describe.
	node.Target

	root      string
	logFormat string
	env       *gate.Environment
	// started is set once the command line has been accepted.
	started bool
	// start is set if a service waits for this install.
	start *gate.Start
}

func (a *app) addCommonFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&a.Source.Cluster, "cluster", "", "the cluster's `name` in the store")
	flags.StringVar(&a.Source.Store, "store", "", "the `store`: secretsmanager (the default), vault:MOUNT or file:PATH")
	flags.StringVar(&a.Source.NamePrefix, "name-prefix", "", "the provider's name_prefix, if it is not k3spki")
	flags.StringVar(&a.Source.Region, "region", "", "the AWS region (default: AWS's own settings, then the instance's)")
	flags.StringVar(&a.Source.Profile, "profile", "", "the AWS profile")
	flags.StringVar(&a.Source.AssumeRole, "assume-role", "", "the `ARN` of an AWS role to assume")
	flags.StringVar(&a.DataDir, "data-dir", "", "the distribution's data `directory` (default: as it is configured)")
	flags.StringVar(&a.root, "root", "", "a `directory` to put before every path of the node")
	flags.StringVar(&a.logFormat, "log-format", "text", "how to log: text or json")
}

// prepare fills flags from the environment and checks the common ones.
func (a *app) prepare(cmd *cobra.Command, _ []string) error {
	if err := a.readSettings(cmd); err != nil {
		return err
	}
	if err := a.readEnvironment(cmd.Flags()); err != nil {
		return err
	}
	if err := cmp.Or(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), a.checkCluster(), a.makePathsAbsolute()); err != nil {
		return err
	}
	switch a.logFormat {
	case "text":
		a.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	case "json":
		a.Log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
	default:
		return fmt.Errorf("--log-format is text or json, not %q", a.logFormat)
	}
	a.Host = host.New(a.root)
	a.Drivers = drivers.All()
	a.started = true
	return nil
}

// neverInherited has the flags that no variable sets. Consent is one of them.
var neverInherited = []string{"help", "version", "yes"}

// readEnvironment gives each flag that was left out the value of its K3SPKI_ variable.
func (a *app) readEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "K3SPKI_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := a.env.Get(variable)
		if value == "" || flag.Changed || slices.Contains(neverInherited, flag.Name) {
			return
		}
		if err := flags.Set(flag.Name, value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", variable, err))
		}
	})
	return cmp.Or(errs...)
}

func (a *app) checkCluster() error {
	if a.Source.Cluster == "" {
		return nil
	}
	return identity.ValidateName("cluster", a.Source.Cluster)
}

// makePathsAbsolute is needed as install records them for commands that run elsewhere.
func (a *app) makePathsAbsolute() error {
	var err error
	if a.Source.Store, err = open.Absolute(a.Source.Store); err != nil {
		return err
	}
	if a.DataDir == "" {
		return nil
	}
	if a.root != "" {
		a.DataDir = filepath.Join("/", a.DataDir)
	}
	a.DataDir, err = filepath.Abs(a.DataDir)
	return err
}
