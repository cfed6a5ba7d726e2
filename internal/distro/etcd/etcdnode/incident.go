package etcdnode

import (
	"crypto/x509"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/incident"
)

// trustsLeakedCA reports whether the bundle on disk, or the one that the host's
// member has loaded, has a CA that an incident has retired.
func (v View) trustsLeakedCA(trust *identity.Trust) bool {
	if (incident.Stored{Trust: trust}).HasLeaked(incident.Held{CAs: v.Disk}) {
		return true
	}
	if v.Own == nil || trust.RetireBefore != trust.IncidentGeneration {
		return false
	}
	_, retired := trust.Certificates(identity.PurposeEtcd)
	return slices.ContainsFunc(retired, func(cert *x509.Certificate) bool {
		// A cross-certificate has the subject of a root that stays.
		stays := slices.ContainsFunc(v.Store, func(kept *x509.Certificate) bool { return slices.Equal(kept.RawSubject, cert.RawSubject) })
		return !stays && v.Own.hasLoaded(cert.RawSubject)
	})
}
