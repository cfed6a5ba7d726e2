package k3snode

import (
	"context"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
)

// installer is one run of install on a node of these distributions.
type installer struct{ node.Install }

// HasJoined implements node.Driver.
func (Driver) HasJoined(in node.Install) bool {
	i := installer{Install: in}
	config, err := i.config()
	if err != nil {
		// The service may understand what k3spki does not.
		return i.hasRun(k3s.NewLayout(in.Profile.Distribution, in.Profile.DataDir))
	}
	return i.hasRun(config.Layout) && (in.Profile.Join == "" || i.hasJoined(config))
}

// Plan implements node.Driver.
func (Driver) Plan(ctx context.Context, in node.Install, stored records.Records) (node.Plan, error) {
	i := installer{Install: in}
	config, err := i.config()
	if err != nil {
		return node.Plan{}, err
	}
	i.keepDataDir(config)
	i.keepJoinAddress(config)
	names, err := i.nameFiles(ctx, config)
	if err != nil {
		return node.Plan{}, err
	}
	plan, err := i.plan(ctx, config, stored)
	plan.Files = append(plan.Files, names...)
	plan.Profile = i.Profile
	plan.Profile.Seen = stored.Seen
	// Until the node has joined, the install before each start needs this flag too.
	// After that it would outlive its reason.
	plan.Profile.TrustRetiredCA = i.Profile.TrustRetiredCA && !i.hasJoined(config)
	return plan, err
}

// PlanOffline keeps the tokens that the node has. On k3os it also puts back the drop-in.
func (Driver) PlanOffline(ctx context.Context, in node.Install) (node.Plan, error) {
	i := installer{Install: in}
	config, err := i.config()
	if err != nil {
		return node.Plan{}, err
	}
	if !i.hasOwnTokens(config) {
		return node.Plan{}, nil
	}
	i.keepDataDir(config)
	tokens, err := i.repairedTokens(ctx, config, records.Records{})
	if err != nil {
		return node.Plan{}, err
	}
	if !dropInIsWhole(config) {
		tokens.Settings = i.dropInSettings(config)
	}
	if i.IsServer() {
		return i.planRestart(ctx, config, records.Records{}, tokens)
	}
	files, err := tokens.Files(config, i.Profile)
	return node.Plan{Files: files}, err
}

func (i installer) config() (k3s.Config, error) {
	return loadConfigToStart(i.Host.Disk, i.Finder, i.Profile)
}

func (i installer) hasRun(layout k3s.Layout) bool {
	if i.IsServer() {
		return layout.ServerHasRun(i.Host.Disk)
	}
	return layout.AgentHasJoined(i.Host.Disk)
}

func (i installer) plan(ctx context.Context, config k3s.Config, stored records.Records) (node.Plan, error) {
	var seeds []host.File
	var err error
	if i.IsServer() {
		seeds, err = i.seedFiles(config.Layout, stored)
		if err != nil {
			return node.Plan{}, err
		}
	}
	fromCluster, err := i.queryCluster(ctx, config, stored)
	if err != nil {
		return node.Plan{}, err
	}
	overlaySeeds(seeds, config.Layout, fromCluster.bootstrap)
	tokens := fromCluster.tokens
	if tokens.Own.IsZero() {
		tokens, err = i.chooseTokens(ctx, config, stored)
		if err != nil {
			return node.Plan{}, err
		}
	}
	if tokens.Own.IsZero() {
		// An agent that came with an imported cluster goes on with the token it has.
		return node.Plan{}, nil
	}
	tokens.Settings = i.dropInSettings(config)
	files, err := tokens.Files(config, i.Profile)
	if err != nil {
		return node.Plan{}, err
	}
	if i.IsServer() && config.ServerHasRun(i.Host.Disk) && i.TokenGeneration == 0 {
		return i.planRestart(ctx, config, stored, tokens)
	}
	return node.Plan{Files: append(seeds, files...)}, nil
}

// dropInSettings says whether the node founds the cluster, or where it joins.
func (i installer) dropInSettings(config k3s.Config) k3s.DropInSettings {
	switch {
	case i.Founds:
		return foundingSettings(config.Distribution)
	case i.Profile.Join != "" && i.joinsByURL(config) && i.TokenGeneration == 0:
		return k3s.DropInSettings{"server": i.Profile.Join}
	}
	return nil
}

// planRestart prepares a server that has run for a start, which may come in the middle of a rotation.
func (i installer) planRestart(ctx context.Context, config k3s.Config, stored records.Records, tokens Tokens) (node.Plan, error) {
	machine := &Machine{host: i.Host, profile: i.Profile, config: config}
	start, err := machine.planStart(ctx, stored, tokens)
	if err != nil {
		return node.Plan{}, err
	}
	if start.trying != 0 {
		i.Log.Warn("the server token is being rotated; if this start is refused, the next tries another", "generation", start.trying)
	}
	if machine.listenerMayBeStale(stored) && !slices.ContainsFunc(start.files, machine.isListenerTrigger) {
		start.files = append(start.files, machine.listenerTrigger())
	}
	tokenFiles, err := start.tokens.Files(config, i.Profile)
	return node.Plan{Remove: start.remove, Files: append(start.files, tokenFiles...)}, err
}
