// Package distro holds what all distributions are described with: a Spec of
// their files and services, their leaves, and a Disk to read them from. Each
// subpackage is one distribution's home, and package specs is the table of them.
package distro

import (
	"io/fs"
	"path"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Spec is what both the provider and the node program know of a distribution.
type Spec struct {
	// DataDir is where it keeps its data unless told otherwise.
	DataDir string
	// TLSDir holds the CAs and the service keys. It is relative to the data directory.
	TLSDir string
	// CAFiles names each CA's files, relative to TLSDir.
	CAFiles map[identity.Purpose]Pair
	// KeyMode is the mode of a CA's key file.
	KeyMode fs.FileMode
	// SigningKeyFile holds the key that signs service-account tokens. KeyFiles
	// returns it with the other service keys. Both are zero without Kubernetes.
	SigningKeyFile string
	KeyFiles       func(*identity.ServiceKeys) ([]File, error)
	// Program tells a service that runs the distribution, whatever its name.
	Program Program
	// Services has the usual name of each role's systemd unit or OpenRC service. A role may have none.
	Services map[identity.Role]string
	Launch   Launch
}

// Pair names a certificate's file and its key's file.
type Pair struct{ Certificate, Key string }

// PairNamed returns the files base.crt and base.key.
func PairNamed(base string) Pair {
	return Pair{Certificate: base + ".crt", Key: base + ".key"}
}

// File is a file that all servers of a cluster share.
type File struct {
	// Path is slash-separated, and relative to the Spec's TLSDir.
	Path    string
	Content pki.Secret
	Mode    fs.FileMode
}

// The usual modes of a certificate and of a key.
const (
	PublicMode  fs.FileMode = 0o644
	PrivateMode fs.FileMode = 0o600
)

// TLSPath returns the absolute path of a file in TLSDir.
func (s Spec) TLSPath(dataDir, name string) string { return path.Join(dataDir, s.TLSDir, name) }

// RenderCAs returns the certificate file and then the key file of each CA.
func (s Spec) RenderCAs(ca *identity.CA) []File {
	var files []File
	for _, purpose := range ca.Distribution.Purposes() {
		names := s.CAFiles[purpose]
		certificate := File{Path: names.Certificate, Content: pki.NewSecret(ca.Bundles[purpose]), Mode: PublicMode}
		key := File{Path: names.Key, Content: ca.Keys[purpose], Mode: s.KeyMode}
		files = append(files, certificate, key)
	}
	return files
}
