package k0snode

import (
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// k0s's components pass through these directories as users of their own.
// See CertRootDirMode and EtcdCertDirMode in k0sproject/k0s, pkg/constant/constant.go.
const (
	pkiDirMode  = 0o751
	etcdDirMode = 0o711
)

// pairs returns the CAs and the service keys. A file in fromController takes the
// place of the store's. A controller that has run gets only what it lacks.
func (i installer) pairs(stored records.Records, fromController map[string]pki.Secret) ([]host.File, error) {
	keys, err := k0s.Spec.KeyFiles(stored.ServiceKeys)
	if err != nil {
		return nil, err
	}
	shared := append(k0s.Spec.RenderCAs(stored.CA), keys...)
	files := host.Place(i.setup.PKI(""), shared, node.SeedTime)
	for n, file := range shared {
		files[n].DirMode = pkiDirMode
		if path.Dir(file.Path) == "etcd" {
			files[n].DirMode = etcdDirMode
		}
		if content, found := fromController[file.Path]; found {
			files[n].Content = content
		}
	}
	if !i.setup.HasRun() {
		return files, nil
	}
	var missing []host.File
	for pair := range slices.Chunk(files, 2) {
		halves, err := i.missingHalves(pair)
		if err != nil {
			return nil, err
		}
		missing = append(missing, halves...)
	}
	return missing, nil
}

// missingHalves returns what a controller that has run lacks of a pair.
func (i installer) missingHalves(pair []host.File) ([]host.File, error) {
	var missing []host.File
	var heldPath, heldText string
	differs := false
	for _, file := range pair {
		text, err := i.Host.Read(file.Path)
		if errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, file)
			continue
		}
		if err != nil {
			return nil, err
		}
		heldPath = file.Path
		heldText = text
		if text != file.Content.Reveal() {
			differs = true
		}
	}
	switch len(missing) {
	case 0:
		if differs {
			i.Log.Info("this controller has run, so a pair that differs from the store is left alone; `k3spki sync` rolls a rotation out to the cluster",
				"files", []string{pair[0].Path, pair[1].Path})
		}
	case 1:
		if !sharesKey(heldText, missing[0].Content.Reveal()) {
			return nil, fmt.Errorf("%s is missing, and the stored one does not go with %s, which k0s would overwrite at its start; "+
				"restore the file from another controller, or delete both to get the stored pair",
				i.Host.Path(missing[0].Path), i.Host.Path(heldPath))
		}
	default:
		isEtcdCA := path.Dir(pair[0].Path) == i.setup.PKI("etcd")
		if isEtcdCA && !i.setup.OwnEtcd {
			return nil, nil
		}
	}
	return missing, nil
}

// sharesKey reports whether two PEM files, of whatever kind, have a key in common.
func sharesKey(a, b string) bool {
	others := publicKeysIn(b)
	for _, key := range publicKeysIn(a) {
		for _, other := range others {
			if pki.SameKey(key, other) {
				return true
			}
		}
	}
	return false
}

// publicKeysIn takes a private key, a certificate, or a list of public keys.
func publicKeysIn(text string) []crypto.PublicKey {
	if signer, err := pki.ParseKey(pki.NewSecret(text)); err == nil {
		return []crypto.PublicKey{signer.Public()}
	}
	if certs, err := pki.ParseCertificates(text); err == nil {
		return []crypto.PublicKey{certs[0].PublicKey}
	}
	public, _ := pki.ParsePublicKeys(text)
	return public
}
