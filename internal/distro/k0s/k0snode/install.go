package k0snode

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// installer is one run of install on a k0s node.
type installer struct {
	node.Install

	setup k0s.Setup
}

func newInstaller(in node.Install) (installer, error) {
	setup, err := readSetupToStart(in)
	return installer{Install: in, setup: setup}, err
}

// Plan implements node.Driver.
func (Driver) Plan(ctx context.Context, in node.Install, stored records.Records) (node.Plan, error) {
	if in.TokenGeneration != 0 {
		return node.Plan{}, errors.New("--token-generation is for snapshots that a token encrypts, and k0s's are not; leave it out")
	}
	i, err := newInstaller(in)
	if err != nil {
		return node.Plan{}, err
	}
	if err := i.checkSameCluster(stored.Trust); err != nil {
		return node.Plan{}, err
	}
	join, err := i.planJoin(ctx, stored)
	if err != nil {
		return node.Plan{}, err
	}
	plan := node.Plan{Files: join.files, Profile: in.Profile}
	plan.Profile.Seen = join.stored.Seen
	if in.IsServer() {
		plan.Files, err = i.controllerFiles(join)
	}
	return plan, err
}

func (i installer) controllerFiles(join joinPlan) ([]host.File, error) {
	pairs, err := i.pairs(join.stored, join.fromController)
	if err != nil {
		return nil, err
	}
	manifests, err := tokenManifests(i.setup.Layout, join.stored)
	if err != nil {
		return nil, err
	}
	return slices.Concat(pairs, manifests, join.files), nil
}

// HasJoined is false for a controller with half a pair, which k0s would replace
// with a new one. See EnsureCA in k0sproject/k0s, pkg/certificate/manager.go.
func (Driver) HasJoined(in node.Install) bool {
	i, err := newInstaller(in)
	if err != nil || !i.setup.HasJoined() {
		return false
	}
	if !in.IsServer() {
		return true
	}
	needed := []string{"ca.crt", "ca.key", k0s.ServiceKey, k0s.ServicePublicKey}
	if i.setup.OwnEtcd {
		needed = append(needed, "etcd/ca.crt", "etcd/ca.key")
	}
	for _, name := range needed {
		if !in.Host.Exists(i.setup.PKI(name)) {
			return false
		}
	}
	return true
}

// OwnFiles implements node.Driver.
func (Driver) OwnFiles(in node.Install) []string {
	i, err := newInstaller(in)
	if err != nil {
		return nil
	}
	return []string{k0s.DefaultTokenFile, i.setup.Manifest(identity.RoleServer), i.setup.Manifest(identity.RoleAgent)}
}

// checkSameCluster refuses a node that holds the CA of another cluster, even if
// k0s never ran there: someone put it there for k0s to use.
func (i installer) checkSameCluster(trust *identity.Trust) error {
	file, text, err := i.clusterCA()
	if err != nil {
		return err
	}
	certs, _ := pki.ParseCertificates(text)
	if len(certs) == 0 {
		return nil
	}
	wasStored := trust.GenerationOf(certs[0]) != 0
	if wasStored || sharesKey(text, trust.Bundle()) {
		return nil
	}
	err = fmt.Errorf("%s holds a CA that cluster %q never had (%q), so nothing was changed: replacing a live CA cuts a node off and rotates nothing. "+
		"To keep that cluster, store it with `k3spki import` on a controller. To start afresh, run `k0s reset` here",
		i.Host.Path(file), trust.Cluster, certs[0].Subject)
	return node.OtherClusterError{CAs: certs, Err: err}
}

// clusterCA returns the file in which the node keeps the cluster CA, and that CA if it has one.
func (i installer) clusterCA() (file, ca string, err error) {
	if i.IsServer() {
		file = i.setup.PKI("ca.crt")
		ca, err = i.Host.ReadIfPresent(file)
		return file, ca, err
	}
	file = i.setup.KubeletConfig()
	config, err := i.Host.ReadIfPresent(file)
	return file, k0s.KubeconfigCA(config), err
}
