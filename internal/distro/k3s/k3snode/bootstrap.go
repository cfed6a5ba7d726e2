package k3snode

import (
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

const serviceKeyPath = "tls/" + k3s.ServiceKey

// setOf picks the CAs and the service key out of bootstrap data.
func setOf(files supervisor.Files) steps.Set {
	set := steps.Set{
		Bundles:    map[identity.Purpose]string{},
		Keys:       map[identity.Purpose]pki.Secret{},
		ServiceKey: files[serviceKeyPath],
	}
	for purpose, names := range k3s.CAFiles {
		set.Bundles[purpose] = files["tls/"+names.Certificate].Reveal()
		set.Keys[purpose] = files["tls/"+names.Key]
	}
	return set
}

// changedFiles returns the files in which next differs from current. rotate-ca
// checks whatever it is sent, and refuses even an unchanged CA of a single
// certificate. See validateCA in k3s-io/k3s, pkg/server/handlers/cert.go.
func changedFiles(current, next steps.Set) supervisor.Files {
	files := supervisor.Files{}
	for purpose, bundle := range next.Bundles {
		if bundle != current.Bundles[purpose] {
			names := k3s.CAFiles[purpose]
			files["tls/"+names.Certificate] = pki.NewSecret(bundle)
			files["tls/"+names.Key] = next.Keys[purpose]
		}
	}
	if !next.ServiceKey.Equal(current.ServiceKey) {
		files[serviceKeyPath] = next.ServiceKey
	}
	return files
}

// passwordsOf returns the passwords in bootstrap data. A damaged file holds none.
func passwordsOf(files supervisor.Files) k3s.Passwords {
	passwords, _ := k3s.Passwords{}.Overlay(files[supervisor.Passwd])
	return passwords
}

// readBootstrap returns the bootstrap data on this server's disk.
func (m *Machine) readBootstrap() (supervisor.Files, error) {
	return supervisor.ReadFiles(func(name string) (string, error) {
		return m.host.ReadIfPresent(leaves.Locate(m.host, m.config.Server(name)))
	})
}
