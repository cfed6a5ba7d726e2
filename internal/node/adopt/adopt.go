// Package adopt turns a running server's files into a cluster's first records.
package adopt

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/profile"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// server is the machine that is being read.
type server struct {
	profile.Found

	host    host.Host
	cluster string
	now     time.Time
}

// Read returns generation 1 of each of cluster's records, byte for byte from
// the files. It changes nothing, and names every file that is at fault.
func Read(h host.Host, found profile.Found, cluster string, now time.Time) ([]identity.Primary, error) {
	s := server{Found: found, host: h, cluster: cluster, now: now}
	readers := []func() ([]identity.Primary, error){s.authorities}
	if k3s.Runs(found.Distribution) {
		readers = append(readers, s.k3sServiceKeys, s.k3sTokens)
	}
	if found.Distribution == identity.K0s {
		readers = append(readers, s.k0sServiceKeys, s.k0sTokens)
	}
	var records []identity.Primary
	var faults []error
	for _, read := range readers {
		some, err := read()
		records, faults = append(records, some...), append(faults, err)
	}
	if err := errors.Join(faults...); err != nil {
		return nil, fmt.Errorf("%s cannot be imported, and nothing was stored:\n%w", h.Path(found.DataDir), err)
	}
	return records, nil
}

func (s server) tls(name string) string {
	return path.Join(distro.TLSDir(s.Distribution, s.DataDir), name)
}

// require reads a file that the cluster cannot do without.
func (s server) require(name string) (string, error) {
	text, err := s.host.Read(name)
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

// blame names the files behind err. Where a tidier copy would have been
// readable, it says so: the cluster's own parser is as strict as ours.
func blame(err error, files string, texts ...string) error {
	for _, text := range texts {
		if strings.HasPrefix(text, "\ufeff") || strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
			return fmt.Errorf("%s: %w; there is a byte order mark, with which the cluster could not read it either, so copy it from the server again without opening it in an editor", files, err)
		}
	}
	return fmt.Errorf("%s: %w; import from a server whose files are intact, and copy them unchanged", files, err)
}

func (s server) authorities() ([]identity.Primary, error) {
	bundles, keys := map[identity.Purpose]string{}, map[identity.Purpose]pki.Secret{}
	var faults []error
	for _, purpose := range s.Distribution.Purposes() {
		if s.doesWithout(purpose) {
			var err error
			bundles[purpose], keys[purpose], err = identity.SpareCA(s.Distribution, purpose, s.now)
			faults = append(faults, err)
			continue
		}
		certificateName, keyName := distro.CAPaths(s.Distribution, purpose)
		bundle, bundleErr := s.require(s.tls(certificateName))
		key, keyErr := s.require(s.tls(keyName))
		bundles[purpose], keys[purpose] = bundle, pki.NewSecret(key)
		if bundleErr != nil || keyErr != nil {
			faults = append(faults, bundleErr, keyErr)
		} else if err := identity.CheckCAPair(bundle, keys[purpose]); err != nil {
			faults = append(faults, blame(err, s.tls(certificateName)+" and "+s.tls(keyName), bundle, key))
		}
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	roots, err := identity.ImportCAs(s.cluster, s.Distribution, bundles, keys, s.now)
	return []identity.Primary{roots}, err
}

func (s server) k3sServiceKeys() ([]identity.Primary, error) {
	serviceKey, err := s.require(s.tls(distro.ServiceKey))
	if err != nil {
		return nil, err
	}
	// Kubelet keys are not shared by the cluster, so one that is missing or
	// unreadable is simply made anew.
	var kubelet [2]pki.Secret
	for i, name := range []string{distro.ServingKubeletKey, distro.ClientKubeletKey} {
		text, _ := s.host.Read(s.tls(name))
		if _, err := pki.ParseKey(pki.NewSecret(text)); err == nil {
			kubelet[i] = pki.NewSecret(text)
		}
	}
	keys, err := identity.ImportServiceKeys(s.cluster, pki.NewSecret(serviceKey), kubelet[0], kubelet[1], s.now)
	if err != nil {
		return nil, blame(err, s.tls(distro.ServiceKey), serviceKey)
	}
	return []identity.Primary{keys}, nil
}

func (s server) k3sTokens() ([]identity.Primary, error) {
	layout := k3s.NewLayout(s.Distribution, s.DataDir)
	passwords, err := layout.Passwords(s.host.Disk)
	if err != nil {
		return nil, err
	}
	text, err := s.require(layout.Server("token"))
	switch inFile := identity.TokenPassword(pki.NewSecret(text)); {
	case passwords.Server.IsZero() && err != nil:
		return nil, err
	case passwords.Server.IsZero():
		return nil, fmt.Errorf("%s holds no password; import from another server", layout.Server("token"))
	case err == nil && !inFile.Equal(passwords.Server):
		return nil, fmt.Errorf("%s and %s hold different server passwords; restart the server, or import from another", layout.Server("token"), layout.Server("cred/passwd"))
	}
	serverToken, err := identity.ImportToken(identity.KindServerToken, s.cluster, passwords.Server, s.now)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", layout.Server("token"), err)
	}
	agentToken, err := identity.ImportToken(identity.KindAgentToken, s.cluster, passwords.Agent, s.now)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", layout.Server("agent-token"), err)
	}
	return []identity.Primary{serverToken, agentToken}, nil
}
