// Package distro says where each distribution keeps a cluster's shared
// material. Its subpackages hold what is peculiar to one distribution.
package distro

import (
	"io/fs"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// File is a file of shared material.
type File struct {
	// Path is slash-separated, and relative to the distribution's tls directory.
	Path    string
	Content pki.Secret
	Mode    fs.FileMode
}

// Names of the files that k3s, RKE2 and k3os keep beside the CAs.
const (
	ServiceKey        = "service.key"
	ServingKubeletKey = "serving-kubelet.key"
	ClientKubeletKey  = "client-kubelet.key"
)

// Names of k0s's service-account files.
const (
	K0sServiceKey = "sa.key"
	K0sServicePub = "sa.pub"
)

const (
	publicMode  fs.FileMode = 0o644
	privateMode fs.FileMode = 0o600
)

// keyMode lets k0s's components, which run as their own users in group root, read keys.
func keyMode(d identity.Distribution) fs.FileMode {
	if d == identity.K0s {
		return 0o640
	}
	return privateMode
}

// CAPaths returns the names of a CA's certificate and key files.
func CAPaths(d identity.Distribution, purpose identity.Purpose) (certificate, key string) {
	var base string
	switch {
	case d == identity.Etcd:
		return "ca.pem", "ca-key.pem"
	case d == identity.K0s && purpose == identity.PurposeServer:
		base = "ca"
	case d == identity.K0s && purpose == identity.PurposeRequestHeader:
		base = "front-proxy-ca"
	case purpose == identity.PurposeEtcd:
		base = "etcd/ca"
	case purpose == identity.PurposeEtcdServer:
		base = "etcd/server-ca"
	case purpose == identity.PurposeEtcdPeer:
		base = "etcd/peer-ca"
	default:
		base = string(purpose) + "-ca"
	}
	return base + ".crt", base + ".key"
}

// CAFiles returns the certificate and key file of every CA.
func CAFiles(ca *identity.CA) []File {
	var files []File
	for _, purpose := range ca.Distribution.Purposes() {
		certificate, key := CAPaths(ca.Distribution, purpose)
		files = append(files,
			File{certificate, pki.NewSecret(ca.Bundles[purpose]), publicMode},
			File{key, ca.Keys[purpose], keyMode(ca.Distribution)})
	}
	return files
}

// ServiceKeyFiles returns the service keys as d's servers hold them.
func ServiceKeyFiles(d identity.Distribution, keys *identity.ServiceKeys) ([]File, error) {
	if d != identity.K0s {
		return []File{
			{ServiceKey, keys.ServiceKey, privateMode},
			{ServingKubeletKey, keys.ServingKubeletKey, privateMode},
			{ClientKubeletKey, keys.ClientKubeletKey, privateMode},
		}, nil
	}
	signer, err := keys.Signer()
	if err != nil {
		return nil, err
	}
	trusted, err := keys.Trusted()
	if err != nil {
		return nil, err
	}
	private, err := pki.EncodeKey(signer)
	if err != nil {
		return nil, err
	}
	public, err := pki.EncodePublicKeys(trusted...)
	return []File{{K0sServiceKey, private, keyMode(d)}, {K0sServicePub, pki.NewSecret(public), publicMode}}, err
}
