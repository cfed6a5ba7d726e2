package identity

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Usage is one side of a TLS connection.
type Usage string

// The usages.
const (
	UsageServer Usage = "server"
	UsageClient Usage = "client"
)

// Usages lists every Usage.
func Usages() []Usage { return []Usage{UsageServer, UsageClient} }

// Limits on a leaf. They keep it well inside a secret and a TLS handshake.
const (
	MaxAltNames      = 100
	MaxOrganizations = 32
	// MinLeafValidity allows for certificates counting time in whole seconds.
	MinLeafValidity = 5 * time.Second
)

// Leaf describes an end-entity certificate. Its lists are sets: order and
// repeats do not matter.
type Leaf struct {
	CommonName    string
	Organizations []string
	DNSNames      []string
	IPAddresses   []netip.Addr
	Usages        []Usage
	Validity      time.Duration
}

// LeafOf describes cert. Validity stays zero, because a certificate does not say
// what lifetime was asked for.
func LeafOf(cert *x509.Certificate) Leaf {
	leaf := Leaf{CommonName: cert.Subject.CommonName, Organizations: cert.Subject.Organization, DNSNames: cert.DNSNames}
	for _, ip := range cert.IPAddresses {
		address, _ := netip.AddrFromSlice(ip) // the parser has checked the length
		leaf.IPAddresses = append(leaf.IPAddresses, address)
	}
	for _, usage := range Usages() {
		if slices.Contains(cert.ExtKeyUsage, usage.extKeyUsage()) {
			leaf.Usages = append(leaf.Usages, usage)
		}
	}
	return leaf.canonical()
}

func (u Usage) extKeyUsage() x509.ExtKeyUsage {
	if u == UsageServer {
		return x509.ExtKeyUsageServerAuth
	}
	return x509.ExtKeyUsageClientAuth
}

// canonical returns a copy of l whose lists are normalised, sorted and free of repeats.
func (l Leaf) canonical() Leaf {
	var names []string
	for _, name := range l.DNSNames {
		names = append(names, strings.ToLower(name))
	}
	var addresses []netip.Addr
	for _, address := range l.IPAddresses {
		addresses = append(addresses, address.Unmap())
	}
	slices.SortFunc(addresses, netip.Addr.Compare)

	l.DNSNames = sortedSet(names)
	l.IPAddresses = slices.Compact(addresses)
	l.Organizations = sortedSet(l.Organizations)
	l.Usages = sortedSet(l.Usages)
	return l
}

// sortedSet returns a sorted copy of items, without repeats.
func sortedSet[T cmp.Ordered](items []T) []T {
	sorted := slices.Sorted(slices.Values(items))
	return slices.Compact(sorted)
}

// Equal reports whether the two describe the same certificate.
func (l Leaf) Equal(other Leaf) bool {
	return l.Validity == other.Validity && l.Covers(other) && other.Covers(l)
}

// Covers reports whether l has other's subject, and at least its names and usages.
func (l Leaf) Covers(other Leaf) bool {
	l = l.canonical()
	other = other.canonical()
	hasNames := subset(other.DNSNames, l.DNSNames) && subset(other.IPAddresses, l.IPAddresses)
	hasUsages := subset(other.Usages, l.Usages)
	return l.sameSubject(other) && hasNames && hasUsages
}

func (l Leaf) sameSubject(other Leaf) bool {
	sameOrganizations := slices.Equal(sortedSet(l.Organizations), sortedSet(other.Organizations))
	return l.CommonName == other.CommonName && sameOrganizations
}

// subset reports whether every item of some is in all.
func subset[T comparable](some, all []T) bool {
	for _, item := range some {
		if !slices.Contains(all, item) {
			return false
		}
	}
	return true
}

// AltNames returns the DNS names and addresses as text.
func (l Leaf) AltNames() []string {
	names := slices.Clone(l.DNSNames)
	for _, address := range l.IPAddresses {
		names = append(names, address.String())
	}
	return names
}

// WithAltNames returns l with more DNS names and addresses, told apart by their form.
func (l Leaf) WithAltNames(names ...string) (Leaf, error) {
	l = l.canonical()
	for _, name := range names {
		address, err := ParseAddress(name)
		switch {
		case err == nil:
			l.IPAddresses = append(l.IPAddresses, address)
		case ValidateDNSName(name) == nil:
			l.DNSNames = append(l.DNSNames, name)
		default:
			return Leaf{}, fmt.Errorf("%.80q is neither a DNS name nor an IP address; give it without scheme, port or prefix length", name)
		}
	}
	return l.canonical(), nil
}

// Validate returns a *RefusalError for a leaf that cannot be issued or used.
func (l Leaf) Validate() error {
	names := len(l.DNSNames) + len(l.IPAddresses)
	switch {
	case names > MaxAltNames:
		return Refuse("dns_names", "Too many names",
			"A certificate takes at most %d DNS names and IP addresses, not %d. Use a wildcard, or several certificates.", MaxAltNames, names)
	case len(l.Organizations) > MaxOrganizations:
		return Refuse("organizations", "Too many organizations", "A certificate takes at most %d, not %d.", MaxOrganizations, len(l.Organizations))
	case len(l.Usages) == 0 || !subset(l.Usages, Usages()):
		return Refuse("usages", "Unusable usages", "Give one or both of %q.", Usages())
	case names == 0 && !slices.Contains(l.Usages, UsageClient):
		return Refuse("dns_names", "A server certificate needs a name", "Clients ignore the common name. Give dns_names or ip_addresses.")
	case l.Validity < MinLeafValidity:
		return Refuse("validity", "The validity is too short", "A certificate lasts at least %s, not %s.", MinLeafValidity, l.Validity)
	}
	return cmp.Or(
		checkEach("common_name", ValidateSubjectPart, l.CommonName),
		checkEach("organizations", ValidateSubjectPart, l.Organizations...),
		checkEach("dns_names", ValidateDNSName, l.DNSNames...))
}

// Issue signs leaf for key with the CA that does purpose's work. It returns the
// leaf, then the intermediates and cross-certificates that let a peer with any
// earlier bundle of this cluster verify it. Send them all.
func (c *CA) Issue(purpose Purpose, leaf Leaf, key crypto.PublicKey, now time.Time) ([]*x509.Certificate, error) {
	if err := leaf.Validate(); err != nil {
		return nil, err
	}
	signer, _, err := c.Signer(purpose)
	if err != nil {
		return nil, err
	}
	if err := c.CheckClock(now); err != nil {
		return nil, err
	}
	cert, err := signer.Issue(leaf.template(), key, now)
	if err != nil {
		return nil, err
	}
	trusted, retired := c.Certificates(purpose)
	return withIntermediates(cert, slices.Concat(trusted, retired), now), nil
}

// template converts l to the form that pki signs.
func (l Leaf) template() pki.Leaf {
	l = l.canonical()
	template := pki.Leaf{CommonName: l.CommonName, Organizations: l.Organizations, DNSNames: l.DNSNames, Validity: l.Validity}
	for _, address := range l.IPAddresses {
		template.IPAddresses = append(template.IPAddresses, net.IP(address.AsSlice()))
	}
	for _, usage := range l.Usages {
		template.Usages = append(template.Usages, usage.extKeyUsage())
	}
	return template
}

// withIntermediates returns leaf and every unexpired issuer above it that is not
// a root. That includes retired cross-certificates. Sending one makes nobody
// trust the old root, and it helps a peer that has not loaded the new root yet.
func withIntermediates(leaf *x509.Certificate, candidates []*x509.Certificate, now time.Time) []*x509.Certificate {
	chain := []*x509.Certificate{leaf}
	// The chain grows as the loop runs, so issuers of issuers are found too.
	for i := 0; i < len(chain); i++ {
		for _, candidate := range candidates {
			worthSending := !pki.SelfIssued(candidate) && now.Before(candidate.NotAfter)
			if worthSending && !pki.Contains(chain, candidate) && pki.Issued(candidate, chain[i]) {
				chain = append(chain, candidate)
			}
		}
	}
	return chain
}
