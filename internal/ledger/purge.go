package ledger

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// certificatesFolder holds a cluster's named certificates. It is also a valid
// name for a cluster.
const certificatesFolder = string(identity.KindCertificates)

// Secrets returns the sorted names of the cluster's own secrets, including those
// that are damaged or scheduled for deletion.
//
// Another cluster's name prefix may lie below this cluster, so a listing can
// hold that cluster's secrets too. The depth of a name shows whose it is, except
// in a folder called "certificates": see sharedFolder.
func (l *Ledger) Secrets(ctx context.Context) ([]string, error) {
	names, err := l.listBelowCluster(ctx)
	if err != nil {
		return nil, err
	}
	records := namesIn(l.Cluster, names)
	if l.Cluster == certificatesFolder {
		folder, err := l.readSharedFolder(ctx, records)
		if err != nil {
			return nil, err
		}
		records = slices.DeleteFunc(records, func(name string) bool { return !folder.isRecord(name) })
	}
	certificates := namesIn(l.Name(identity.KindCertificates), names)
	if slices.ContainsFunc(certificates, hasRecordName) {
		folder, err := l.readSharedFolder(ctx, certificates)
		if err != nil {
			return nil, err
		}
		certificates = slices.DeleteFunc(certificates, func(name string) bool { return !folder.isCertificate(name) })
	}
	own := slices.Concat(records, certificates)
	slices.Sort(own)
	return own, nil
}

// listBelowCluster returns every name below the cluster's, at any depth.
func (l *Ledger) listBelowCluster(ctx context.Context) ([]string, error) {
	names, err := l.Store.List(ctx, l.Cluster)
	if err != nil {
		return nil, err
	}
	// A listing can miss a new secret, so ask for the usual ones by name.
	for _, kind := range singleKinds() {
		name := l.Name(kind)
		if slices.Contains(names, name) {
			continue
		}
		_, err := l.Store.Get(ctx, name)
		if errors.Is(err, store.ErrNotFound) {
			continue
		}
		if err != nil && !errors.Is(err, store.ErrScheduled) {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

// singleKinds lists the secrets of which a cluster has at most one.
func singleKinds() []identity.Kind {
	return append(identity.Kinds(), identity.KindFounder, identity.KindStatus)
}

// hasRecordName reports whether a secret's name ends in one such as "roots".
func hasRecordName(name string) bool {
	return slices.Contains(singleKinds(), identity.Kind(path.Base(name)))
}

// namesIn returns the names that lie directly in folder.
func namesIn(folder string, names []string) []string {
	var direct []string
	for _, name := range names {
		if path.Dir(name) == folder {
			direct = append(direct, name)
		}
	}
	return direct
}

// A sharedFolder says what each secret in a folder called "certificates" holds,
// by the secret's name. Two clusters can write there. The secret
// k3spki/a/certificates/ca is either the certificate "ca" of the outer cluster
// "a", or the CA record of an inner cluster "certificates" with prefix k3spki/a.
type sharedFolder map[string]content

// content is what a secret in a sharedFolder says that it holds.
type content int

const (
	contentIllegible content = iota + 1
	contentScheduled         // The value cannot be read until it is restored.
	contentCertificate
	contentRecord
)

func (l *Ledger) readSharedFolder(ctx context.Context, names []string) (sharedFolder, error) {
	folder := sharedFolder{}
	for _, name := range names {
		secret, err := l.Store.Get(ctx, name)
		switch {
		case errors.Is(err, store.ErrScheduled):
			folder[name] = contentScheduled
		case errors.Is(err, store.ErrNotFound):
			folder[name] = contentIllegible // It is listed, but has no value.
		case err != nil:
			return nil, fmt.Errorf("checking that %q belongs to cluster %q: %w", name, l.Cluster, err)
		default:
			folder[name] = contentOf(name, secret.Value)
		}
	}
	return folder, nil
}

// contentOf reads only the kind from a value. That survives most damage, and
// the founder secret and newer formats have it too.
func contentOf(name string, value []byte) content {
	var header struct {
		Kind string `json:"kind"`
	}
	if err := json.Unmarshal(bytes.TrimPrefix(value, []byte("\ufeff")), &header); err != nil {
		return contentIllegible
	}
	switch header.Kind {
	case path.Base(name):
		return contentRecord
	case certificatesFolder + "/" + path.Base(name):
		return contentCertificate
	}
	return contentIllegible
}

// isCertificate reports whether a secret belongs to the outer cluster.
func (f sharedFolder) isCertificate(name string) bool {
	if f[name] == contentCertificate {
		return true
	}
	if f[name] == contentRecord {
		return false
	}
	return !hasRecordName(name) || !f.hasInnerCluster()
}

// isRecord reports whether a secret belongs to the inner cluster.
func (f sharedFolder) isRecord(name string) bool {
	if !hasRecordName(name) || f[name] == contentCertificate {
		return false
	}
	if f[name] == contentIllegible {
		return f.hasInnerCluster() || !f.holds(contentCertificate)
	}
	// A scheduled secret counts even if it may be a certificate. Deleting it again
	// changes nothing, and restoring too much is better than restoring too little.
	return true
}

// hasInnerCluster reports whether a cluster called "certificates" lives here:
// either a secret says so, or all the secrets of a cluster's CAs are present
// and none of them is a certificate.
func (f sharedFolder) hasInnerCluster() bool {
	if f.holds(contentRecord) {
		return true
	}
	family := identity.KindRoots.Family()
	present := 0
	for name, held := range f {
		inFamily := slices.Contains(family, identity.Kind(path.Base(name)))
		if inFamily && held != contentCertificate {
			present++
		}
	}
	return present == len(family)
}

func (f sharedFolder) holds(wanted content) bool {
	for _, held := range f {
		if held == wanted {
			return true
		}
	}
	return false
}
