package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/fetch"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/founder"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/k3snode"
)

// holdsClaim reports whether this server's datastore may not be the cluster's.
// Such a server never starts without the store's word, whatever its flags.
func (i Installer) holdsClaim() bool { return i.isServer() && i.Host.Exists(founder.ClaimPath) }

func (i Installer) elects() bool { return i.Profile.ElectFounder || i.holdsClaim() }

func embedsEtcd(config k3s.Config) bool {
	return config.Get("datastore-endpoint") == "" && !config.Is("disable-etcd")
}

// readFounder starts to read the founder secret beside the others. It returns
// nil where that is unlikely to be needed; the distribution is not known yet.
func (i Installer) readFounder(ctx context.Context) func() (founder.Stored, error) {
	if !i.elects() || slices.ContainsFunc([]identity.Distribution{identity.K3s, identity.RKE2}, func(d identity.Distribution) bool {
		config, err := k3s.LoadConfig(i.Host.Disk, d, true, i.Profile.DataDir)
		return err != nil || !embedsEtcd(config)
	}) {
		return nil
	}
	read := sync.OnceValues(func() (founder.Stored, error) {
		ctx, cancel := context.WithTimeout(ctx, restartPatience)
		defer cancel()
		return founder.Read(ctx, i.Ledger)
	})
	go read() //nolint:errcheck // the next call returns the same
	return read
}

// elect waits until this server is to found the cluster or to join it.
func (i Installer) elect(ctx context.Context, material fetch.Material, first func() (founder.Stored, error)) (founder.Outcome, error) {
	if !i.elects() {
		return founder.Outcome{}, nil
	}
	if !k3s.Runs(i.Profile.Distribution) {
		return founder.Outcome{}, fmt.Errorf("cluster %q runs %s, whose servers elect no founder; leave --elect-founder out", i.Profile.Cluster, i.Profile.Distribution)
	}
	config, err := i.k3sConfig()
	if err != nil || !embedsEtcd(config) || i.TokenGeneration != 0 && !i.holdsClaim() {
		return founder.Outcome{}, err
	}
	if err := i.checkCandidate(config, material); err != nil {
		return founder.Outcome{}, err
	}
	untouched := !slices.ContainsFunc([]identity.Record{material.CA, material.ServiceKeys, material.ServerToken, material.AgentToken}, func(r identity.Record) bool {
		return r.Head().Change.Step != identity.StepCreated
	})
	outcome, err := founder.Election{
		Disk: founder.Disk{Host: i.Host, Layout: config.Layout}, Ledger: i.Ledger, Term: i.FounderTerm, Untouched: untouched,
		Answers: k3snode.Joiner{Config: config, URL: i.Profile.Join, Stored: material, Log: i.Log}.Answers,
		First:   first, DryRun: i.DryRun, Log: i.Log,
	}.Run(ctx)
	if err == nil && !outcome.Founds && !i.hasJoined(config) {
		i.Log.Info("this server will only join, as the cluster "+outcome.Record.String(),
			"if_no_server_is_left", "restore an etcd snapshot, or run `k3spki founder reset` to start an empty cluster")
	}
	return outcome, err
}

// checkCandidate finds what would make a claim or a mark wrong, before either is written.
func (i Installer) checkCandidate(config k3s.Config, material fetch.Material) error {
	if i.Profile.Join == "" {
		return errors.New("this server takes part in electing a founder, and needs an address to join in case it loses; give --join")
	}
	if config.ServerHasRun(i.Host.Disk) {
		certificate, _ := distro.CAPaths(config.Distribution, identity.PurposeServer)
		if err := i.checkSameCluster(config.TLS(certificate), material.Trust); err != nil {
			return err
		}
	}
	if i.hasJoined(config) {
		return nil
	}
	for _, name := range []string{"server", "cluster-init"} {
		if foreign := config.Foreign(name); len(foreign) > 0 {
			return fmt.Errorf("%s sets %s, which --elect-founder decides; remove it there", foreign[0].File, name)
		}
	}
	return material.Trust.CheckClock(i.Now())
}

// foundingSettings are the flags with which a server creates the datastore.
// RKE2 does so whenever it is given no server.
func foundingSettings(d identity.Distribution) k3s.DropInSettings {
	if d == identity.RKE2 {
		return nil
	}
	return k3s.DropInSettings{"cluster-init": true}
}
