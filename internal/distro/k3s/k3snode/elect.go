package k3snode

import (
	"context"
	"errors"
	"fmt"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/founder"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
)

func embedsEtcd(config k3s.Config) bool {
	return config.Get("datastore-endpoint") == "" && !config.Is("disable-etcd")
}

// MayElect implements node.Founder.
func (d Driver) MayElect(in node.Install) bool {
	in.Profile.Distribution = d.Distribution
	config, err := installer{Install: in}.config()
	return err == nil && embedsEtcd(config)
}

// Elect implements node.Founder.
func (Driver) Elect(ctx context.Context, in node.Install, stored records.Records, first func() (founder.Stored, error)) (bool, error) {
	i := installer{Install: in}
	config, err := i.config()
	if err != nil {
		return false, err
	}
	restoresSnapshot := i.TokenGeneration != 0 && !i.HoldsClaim()
	if !embedsEtcd(config) || restoresSnapshot {
		return false, nil
	}
	if err := i.checkCandidate(config, stored); err != nil {
		return false, err
	}
	election := founder.Election{
		Disk:      founder.Disk{Host: i.Host, Server: foundingServer{host: i.Host, config: config}},
		Ledger:    i.Ledger,
		Term:      i.FounderTerm,
		Untouched: isUntouched(stored),
		MayBeCopy: i.StoreMayBeCopy(),
		Answers:   i.joiner(config, stored).answers,
		First:     first,
		DryRun:    i.DryRun,
		Log:       i.Log,
	}
	outcome, err := election.Run(ctx)
	if err == nil && !outcome.Founds && !i.hasJoined(config) {
		i.Log.Info("this server will only join, as the cluster "+outcome.Record.String(),
			"if_no_server_is_left", "restore an etcd snapshot, or run `k3spki founder reset` to start an empty cluster")
	}
	return outcome.Founds, err
}

// isUntouched reports whether the identity was neither imported nor ever rotated.
func isUntouched(stored records.Records) bool {
	for _, record := range []identity.Record{stored.CA, stored.ServiceKeys, stored.ServerToken, stored.AgentToken} {
		if record.Head().Change.Step != identity.StepCreated {
			return false
		}
	}
	return true
}

// checkCandidate finds what would make a claim or a mark wrong, before either is written.
func (i installer) checkCandidate(config k3s.Config, stored records.Records) error {
	if i.Profile.Join == "" {
		return errors.New("this server takes part in electing a founder, and needs an address to join in case it loses; give --join")
	}
	if config.ServerHasRun(i.Host.Disk) {
		if err := i.checkSameCluster(config.CA(identity.PurposeServer), stored.Trust); err != nil {
			return err
		}
	}
	if i.hasJoined(config) {
		return nil
	}
	for _, name := range []string{"server", "cluster-init"} {
		if elsewhere := config.SetElsewhere(name); len(elsewhere) > 0 {
			return fmt.Errorf("%s sets %s, which --elect-founder decides; remove it there", elsewhere[0].File, name)
		}
	}
	return stored.Trust.CheckClock(i.Now())
}

// foundingSettings are the flags with which a server creates the datastore.
// RKE2 does so whenever it is given no server. See Set in rancher/rke2,
// pkg/cli/defaults/defaults.go.
func foundingSettings(d identity.Distribution) k3s.DropInSettings {
	if d == identity.RKE2 {
		return nil
	}
	return k3s.DropInSettings{"cluster-init": true}
}
