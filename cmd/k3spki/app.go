package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/profile"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
)

// app is what all commands share.
type app struct {
	getenv func(string) string
	// started is set once the command line has been accepted.
	started bool

	source    profile.Source
	role      identity.Role
	dataDir   string
	root      string
	logFormat string

	host host.Host
	log  *slog.Logger
}

func (a *app) addCommonFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&a.source.Cluster, "cluster", "", "the cluster's `name` in the store")
	flags.StringVar(&a.source.Store, "store", "", "the `store`: secretsmanager (the default) or file:PATH")
	flags.StringVar(&a.source.NamePrefix, "name-prefix", "", "the provider's name_prefix, if it is not k3spki")
	flags.StringVar(&a.source.Region, "region", "", "the AWS region (default: AWS's own settings, then the instance's)")
	flags.StringVar(&a.source.Profile, "profile", "", "the AWS profile")
	flags.StringVar(&a.source.AssumeRole, "assume-role", "", "the `ARN` of an AWS role to assume")
	flags.StringVar(&a.dataDir, "data-dir", "", "the distribution's data `directory` (default: as it is configured)")
	flags.StringVar(&a.root, "root", "", "a `directory` to put before every path of the node")
	flags.StringVar(&a.logFormat, "log-format", "text", "how to log: text or json")
}

// prepare fills flags from the environment and checks the common ones.
func (a *app) prepare(cmd *cobra.Command, _ []string) error {
	var err error
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		// Consent is never inherited.
		if flag.Changed || slices.Contains([]string{"help", "version", "yes"}, flag.Name) {
			return
		}
		name := "K3SPKI_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := a.getenv(name); value != "" && err == nil {
			if err = cmd.Flags().Set(flag.Name, value); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
	})
	if err := cmp.Or(err, cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), a.normalise()); err != nil {
		return err
	}
	switch a.logFormat {
	case "text":
		a.log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	case "json":
		a.log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
	default:
		return fmt.Errorf("--log-format is text or json, not %q", a.logFormat)
	}
	a.host, a.started = host.New(a.root), true
	return nil
}

// normalise makes paths absolute, as they are recorded for commands that run elsewhere.
func (a *app) normalise() error {
	if a.source.Cluster != "" {
		if err := identity.ValidateName("cluster", a.source.Cluster); err != nil {
			return err
		}
	}
	dir, err := open.Directory(a.source.Store)
	if err == nil && dir != "" {
		dir, err = filepath.Abs(dir)
		a.source.Store = "file:" + dir
	}
	if err != nil || a.dataDir == "" {
		return err
	}
	if a.root != "" {
		a.dataDir = filepath.Join("/", a.dataDir)
	}
	a.dataDir, err = filepath.Abs(a.dataDir)
	return err
}

// profile returns what install recorded, with the flags laid over it. Naming
// another cluster keeps only the way to the store.
func (a *app) profile() (profile.Profile, error) {
	p, err := profile.LoadFor(a.host, a.role, a.source.Cluster)
	if a.source.Cluster != "" && a.source.Cluster != p.Cluster {
		p = profile.Profile{Source: p.Source}
	}
	p.Source = profile.Source{
		Cluster:    cmp.Or(a.source.Cluster, p.Cluster),
		Store:      cmp.Or(a.source.Store, p.Store),
		NamePrefix: cmp.Or(a.source.NamePrefix, p.NamePrefix),
		Region:     cmp.Or(a.source.Region, p.Region),
		Profile:    cmp.Or(a.source.Profile, p.Profile),
		AssumeRole: cmp.Or(a.source.AssumeRole, p.AssumeRole),
	}
	p.DataDir = cmp.Or(a.dataDir, p.DataDir)
	return p, err
}

// open returns the node's profile and its cluster's ledger. It calls no store yet.
func (a *app) open(ctx context.Context) (profile.Profile, *ledger.Ledger, error) {
	p, err := a.profile()
	if err != nil {
		return p, nil, err
	}
	if p.Cluster == "" {
		return p, nil, usagef("the cluster is not known; give --cluster or K3SPKI_CLUSTER")
	}
	l, err := a.ledger(ctx, p.Source)
	return p, l, err
}

func (a *app) ledger(ctx context.Context, p profile.Source) (*ledger.Ledger, error) {
	config := open.Config{Spec: p.Store, Prefix: p.NamePrefix, Region: p.Region, Profile: p.Profile, Logger: a.log}
	if p.AssumeRole != "" {
		config.AssumeRole = &open.AssumeRole{RoleARN: p.AssumeRole}
	}
	s, err := open.Store(ctx, config)
	if err != nil {
		return nil, err
	}
	return ledger.New(s, p.Cluster)
}

func addDryRun(cmd *cobra.Command, into *bool) {
	cmd.Flags().BoolVar(into, "dry-run", false, "say what would change, and change nothing")
}

func addTimeout(cmd *cobra.Command, into *time.Duration) {
	addDuration(cmd.Flags(), into, "timeout", time.Minute, "how long to wait for the store")
}

// duration is a flag that takes what a lifetime does, and zero.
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

func addDuration(flags *pflag.FlagSet, into *time.Duration, name string, value time.Duration, usage string) {
	*into = value
	flags.Var(duration{into}, name, usage)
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
	cmd.Flags().Var(choice[T]{into, options}, name, usage+": "+strings.Join(words, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}

// tense picks the wording for a real run or a dry one.
func tense(dryRun bool, done, wouldDo string) string {
	if dryRun {
		return wouldDo
	}
	return done
}

func printFiles(cmd *cobra.Command, on host.Host, files []host.File, dryRun bool) {
	for _, file := range files {
		cmd.Println(tense(dryRun, "wrote", "would write"), on.Path(file.Path))
	}
}
