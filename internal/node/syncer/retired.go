package syncer

import (
	"context"
	"crypto/x509"
	"slices"
	"strconv"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// observeRevocation finds out whether aggregated API servers still trust a retired CA.
// It goes by the ConfigMap alone, so it also mends what an earlier release left.
func (s *step) observeRevocation(ctx context.Context) {
	if s.stored.Trust.RootGeneration == 1 {
		return
	}
	var err error
	s.retirement.clientCAs, err = s.api.ReadClientCAs(ctx)
	if err != nil {
		s.view.Revocation = &rollout.Revocation{Unchecked: err.Error()}
		return
	}
	revocation := s.judgeClientCAs(s.retirement.clientCAs)
	exists := revocation.UID != ""
	if exists && revocation.Retired == "" {
		return
	}
	notes, err := s.retirementNotes(ctx)
	if err != nil {
		s.view.Revocation = &rollout.Revocation{Unchecked: err.Error()}
		return
	}
	revocation.Deletion = notes.Deletion
	wasDeleted := notes.Deletion.UID != ""
	if exists || wasDeleted {
		s.view.Revocation = &revocation
	}
}

func (s *step) judgeClientCAs(published kube.ClientCAs) rollout.Revocation {
	revocation := rollout.Revocation{UID: published.UID()}
	var retired []string
	for _, cert := range published.Certificates {
		switch {
		case s.holdsCA(cert):
			// The API server would put it back.
		case isRetired(cert, s.stored.Trust):
			revocation.Retired = strconv.Quote(cert.Subject.String())
			retired = append(retired, pki.Fingerprint(cert))
		case !isOurs(cert, s.stored.Trust):
			revocation.Foreign = strconv.Quote(cert.Subject.String())
		}
	}
	slices.Sort(retired)
	revocation.Digest = steps.Digest(retired...)
	return revocation
}

// oldCAsStillTrusted reports whether aggregated API servers trust a CA that this server
// has retired, or may. It is false on a node that sees no cluster or has no store.
func (s *step) oldCAsStillTrusted() bool { return s.view.Revocation != nil }

// revokeCAs notes the deletion first, so that no server repeats it whatever comes of it.
func (s *step) revokeCAs(ctx context.Context) error {
	read, err := s.retirementNotes(ctx)
	if err != nil {
		return err
	}
	notes := read.RetirementNotes
	notes.Deletion = rollout.Deletion{For: s.view.Revocation.Digest, UID: s.view.Revocation.UID, At: s.Now()}
	if err := s.api.WriteRetirement(ctx, read, notes); err != nil {
		return err
	}
	return s.api.DeleteClientCAs(ctx, s.retirement.clientCAs)
}

// holdsCA reports whether one of this server's CA files has cert.
func (s *step) holdsCA(cert *x509.Certificate) bool {
	return slices.ContainsFunc(s.inventory.Authorities, func(ca leaves.Authority) bool { return pki.Contains(ca.Bundle, cert) })
}

// clientCAsOf returns the store's CAs of the two kinds that the ConfigMap has.
func clientCAsOf(trust *identity.Trust) (trusted, retired []*x509.Certificate) {
	clients, retiredClients := trust.Certificates(identity.PurposeClient)
	proxies, retiredProxies := trust.Certificates(identity.PurposeRequestHeader)
	return slices.Concat(clients, proxies), slices.Concat(retiredClients, retiredProxies)
}

// isRetired is false for a CA that the store never had, which is the operator's own.
func isRetired(cert *x509.Certificate, trust *identity.Trust) bool {
	trusted, retired := clientCAsOf(trust)
	hasSameKey := func(other *x509.Certificate) bool { return pki.SameKey(cert.PublicKey, other.PublicKey) }
	if slices.ContainsFunc(trusted, hasSameKey) {
		return false
	}
	// The store keeps the retired roots, and not the signing CAs under them.
	underRetiredRoot := isIssuedByAny(retired, cert) && !isIssuedByAny(trusted, cert)
	// k0s's earlier CAs are known only by their generation.
	wasSigner := trust.GenerationOf(cert) != 0
	return wasSigner || underRetiredRoot || pki.Contains(retired, cert)
}

// isOurs reports whether cert is one of the store's CAs, or an earlier form of one.
// k0s's earlier front-proxy CAs are known only by their name.
func isOurs(cert *x509.Certificate, trust *identity.Trust) bool {
	trusted, _ := clientCAsOf(trust)
	hasSameName := func(other *x509.Certificate) bool { return cert.Subject.String() == other.Subject.String() }
	return slices.ContainsFunc(trusted, hasSameName) || isIssuedByAny(trusted, cert)
}

func isIssuedByAny(parents []*x509.Certificate, cert *x509.Certificate) bool {
	return slices.ContainsFunc(parents, func(parent *x509.Certificate) bool { return pki.Issued(parent, cert) })
}
