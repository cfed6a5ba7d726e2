package node

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// ReadImport returns generation 1 of each of the cluster's records, byte for byte
// from a server's files. It changes nothing, and names every file that is at
// fault. distribution may be empty.
func (t Target) ReadImport(profile state.Profile, distribution identity.Distribution, now time.Time) ([]identity.Primary, error) {
	finder := t.newFinder()
	found, err := t.detect(finder, distribution, profile.DataDir)
	if err != nil {
		return nil, err
	}
	imported, err := t.Drivers[found.Distribution].Import(Import{Found: found, Host: t.Host, Finder: finder, Cluster: profile.Cluster, Now: now})
	if err != nil {
		return nil, fmt.Errorf("%s cannot be imported, and nothing was stored:\n%w", t.Host.Path(found.DataDir), err)
	}
	return imported, nil
}

// Import is the server that a Driver is to import.
type Import struct {
	Found

	Host    host.Host
	Finder  *service.Finder
	Cluster string
	Now     time.Time
}

// TLS returns the path of a file among the server's CAs and keys.
func (in Import) TLS(name string) string { return specs.Of(in.Distribution).TLSPath(in.DataDir, name) }

// Require reads a file that the cluster cannot do without.
func (in Import) Require(name string) (string, error) {
	text, err := in.Host.Read(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("%s is missing; import from a server that has started at least once", name)
	case errors.Is(err, fs.ErrPermission):
		return "", fmt.Errorf("%w; run this as root", err)
	case err == nil && strings.TrimSpace(text) == "":
		return "", fmt.Errorf("%s is empty; import from another server", name)
	}
	return text, err
}

// CAs reads the server's CAs. For each purpose in unused, the server has no CA
// and needs none, so a spare one is made.
func (in Import) CAs(unused ...identity.Purpose) (identity.Primary, error) {
	bundles := map[identity.Purpose]string{}
	keys := map[identity.Purpose]pki.Secret{}
	var faults []error
	for _, purpose := range in.Distribution.Purposes() {
		var err error
		if slices.Contains(unused, purpose) {
			bundles[purpose], keys[purpose], err = identity.SpareCA(in.Distribution, purpose, in.Now)
		} else {
			bundles[purpose], keys[purpose], err = in.readCA(purpose)
		}
		faults = append(faults, err)
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	return identity.ImportCAs(in.Cluster, in.Distribution, bundles, keys, in.Now)
}

func (in Import) readCA(purpose identity.Purpose) (string, pki.Secret, error) {
	names := specs.Of(in.Distribution).CAFiles[purpose]
	bundlePath := in.TLS(names.Certificate)
	keyPath := in.TLS(names.Key)
	bundle, bundleErr := in.Require(bundlePath)
	key, keyErr := in.Require(keyPath)
	if err := errors.Join(bundleErr, keyErr); err != nil {
		return "", pki.Secret{}, err
	}
	if err := identity.CheckCAPair(bundle, pki.NewSecret(key)); err != nil {
		return "", pki.Secret{}, Unreadable(err, bundlePath+" and "+keyPath, bundle, key)
	}
	return bundle, pki.NewSecret(key), nil
}

// Unreadable names the files behind err, whose contents are texts. It says so if
// an editor has spoilt one: the cluster's own parser is as strict as ours.
func Unreadable(err error, files string, texts ...string) error {
	if slices.ContainsFunc(texts, hasByteOrderMark) {
		return fmt.Errorf("%s: %w; there is a byte order mark, with which the cluster could not read it either, so copy it from the server again without opening it in an editor", files, err)
	}
	return fmt.Errorf("%s: %w; import from a server whose files are intact, and copy them unchanged", files, err)
}

func hasByteOrderMark(text string) bool {
	return strings.HasPrefix(text, "\ufeff") || strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff")
}
