package k0snode

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// installer is one run of install on a k0s node.
type installer struct{ node.Install }

// Plan implements node.Driver.
func (Driver) Plan(ctx context.Context, in node.Install, stored records.Records) (node.Plan, error) {
	in.Profile.Seen = stored.Seen
	files, err := installer{in}.files(ctx, stored)
	return node.Plan{Files: files, Profile: in.Profile}, err
}

func (i installer) setup() (k0s.Setup, error) {
	return k0s.ReadSetup(i.Host.Disk, i.Profile.Role, i.Profile.DataDir)
}

// HasJoined is false for a controller with half a pair, which k0s would
// replace with a new one.
func (Driver) HasJoined(in node.Install) bool {
	i := installer{in}
	setup, err := i.setup()
	if err != nil || !setup.HasJoined() {
		return false
	}
	needed := []string{"ca.crt", "ca.key", k0s.ServiceKey, k0s.ServicePublicKey}
	if setup.OwnEtcd {
		needed = append(needed, "etcd/ca.crt", "etcd/ca.key")
	}
	return !i.IsServer() || !slices.ContainsFunc(needed, func(name string) bool { return !i.Host.Exists(setup.PKI(name)) })
}

func (i installer) files(ctx context.Context, material records.Records) ([]host.File, error) {
	if i.TokenGeneration != 0 {
		return nil, errors.New("--token-generation is for snapshots that a token encrypts, and k0s's are not; leave it out")
	}
	setup, err := i.setup()
	if err != nil {
		return nil, err
	}
	if err := i.checkSameCluster(setup, material.Trust); err != nil {
		return nil, err
	}
	join, err := i.join(ctx, setup, &material)
	if err != nil || !i.IsServer() {
		return join.files, err
	}
	pairs, err := i.pairs(setup, material, join.live)
	if err != nil {
		return nil, err
	}
	manifests, err := Manifests(setup.Layout, material)
	return slices.Concat(pairs, manifests, join.files), err
}

// checkSameCluster refuses a node that holds the CA of another cluster, even if
// k0s never ran there: someone put it there for k0s to use.
func (i installer) checkSameCluster(setup k0s.Setup, trust *identity.Trust) error {
	file := setup.PKI("ca.crt")
	if !i.IsServer() {
		file = setup.KubeletConfig()
	}
	text, err := i.Host.ReadIfPresent(file)
	if !i.IsServer() {
		text = k0s.KubeconfigCA(text)
	}
	certs, _ := pki.ParseCertificates(text)
	if err != nil || len(certs) == 0 || trust.GenerationOf(certs[0]) != 0 || sharesKey(text, trust.Bundle()) {
		return err
	}
	return fmt.Errorf("%s holds a CA that cluster %q never had (%q), so nothing was changed: replacing a live CA cuts a node off and rotates nothing. "+
		"To keep that cluster, store it with `k3spki import` on a controller. To start afresh, run `k0s reset` here",
		i.Host.Path(file), trust.Cluster, certs[0].Subject)
}

// pairs returns the CAs and the service keys: all of them, with live in place
// of the store's where it has a file, or on a controller that has run only what is missing.
func (i installer) pairs(setup k0s.Setup, material records.Records, live map[string]pki.Secret) ([]host.File, error) {
	keys, err := k0s.Spec.KeyFiles(material.ServiceKeys)
	if err != nil {
		return nil, err
	}
	shared := append(k0s.Spec.RenderCAs(material.CA), keys...)
	files := host.Place(setup.PKI(""), shared, node.SeedTime)
	for n, file := range shared {
		// k0s's components pass through these directories as users of their own.
		if files[n].DirMode = 0o751; path.Dir(file.Path) == "etcd" {
			files[n].DirMode = 0o711
		}
		if content, found := live[file.Path]; found {
			files[n].Content = content
		}
	}
	if !setup.HasRun() {
		return files, nil
	}
	var missing []host.File
	for pair := range slices.Chunk(files, 2) {
		some, err := i.completePair(setup, pair)
		if err != nil {
			return nil, err
		}
		missing = append(missing, some...)
	}
	return missing, nil
}

// completePair returns what a controller that has run lacks of a pair.
func (i installer) completePair(setup k0s.Setup, pair []host.File) ([]host.File, error) {
	var missing, present []host.File
	var held []string
	for _, file := range pair {
		switch text, err := i.Host.Read(file.Path); {
		case errors.Is(err, fs.ErrNotExist):
			missing = append(missing, file)
		case err != nil:
			return nil, err
		default:
			present, held = append(present, file), append(held, text)
		}
	}
	switch len(missing) {
	case 0:
		if held[0] != pair[0].Content.Reveal() || held[1] != pair[1].Content.Reveal() {
			i.Log.Info("this controller has run, so a pair that differs from the store is left alone; `k3spki sync` carries a rotation into the cluster",
				"files", []string{pair[0].Path, pair[1].Path})
		}
	case 1:
		if !sharesKey(held[0], missing[0].Content.Reveal()) {
			return nil, fmt.Errorf("%s is missing, and the stored one does not go with %s, which k0s would overwrite at its start; restore the file from another controller, or delete both to get the stored pair",
				i.Host.Path(missing[0].Path), i.Host.Path(present[0].Path))
		}
	default:
		if !setup.OwnEtcd && path.Dir(pair[0].Path) == setup.PKI("etcd") {
			return nil, nil
		}
	}
	return missing, nil
}

// sharesKey reports whether two PEM files, of whatever kind, have a key in common.
func sharesKey(a, b string) bool {
	keys := func(text string) []crypto.PublicKey {
		if signer, err := pki.ParseKey(pki.NewSecret(text)); err == nil {
			return []crypto.PublicKey{signer.Public()}
		}
		if certs, err := pki.ParseCertificates(text); err == nil {
			return []crypto.PublicKey{certs[0].PublicKey}
		}
		public, _ := pki.ParsePublicKeys(text)
		return public
	}
	others := keys(b)
	return slices.ContainsFunc(keys(a), func(key crypto.PublicKey) bool {
		return slices.ContainsFunc(others, func(other crypto.PublicKey) bool { return pki.SameKey(key, other) })
	})
}
