package identity

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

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
	maxSubjectPart   = 256
	// MinLeafValidity allows for certificates counting time in whole seconds.
	MinLeafValidity = 5 * time.Second
)

// Leaf is what an end-entity certificate says. The order of its lists, and
// repeats in them, mean nothing.
type Leaf struct {
	CommonName    string
	Organizations []string
	DNSNames      []string
	IPAddresses   []netip.Addr
	Usages        []Usage
	Validity      time.Duration
}

// LeafOf returns what cert says, less the validity that was asked for.
func LeafOf(cert *x509.Certificate) Leaf {
	leaf := Leaf{CommonName: cert.Subject.CommonName, Organizations: cert.Subject.Organization, DNSNames: cert.DNSNames}
	for _, ip := range cert.IPAddresses {
		address, _ := netip.AddrFromSlice(ip) // the parser has checked the length
		leaf.IPAddresses = append(leaf.IPAddresses, address)
	}
	for _, usage := range Usages() {
		if slices.Contains(cert.ExtKeyUsage, usage.extended()) {
			leaf.Usages = append(leaf.Usages, usage)
		}
	}
	return leaf.canonical()
}

func (u Usage) extended() x509.ExtKeyUsage {
	if u == UsageServer {
		return x509.ExtKeyUsageServerAuth
	}
	return x509.ExtKeyUsageClientAuth
}

func (l Leaf) canonical() Leaf {
	l.Organizations = canonicalSet(l.Organizations, func(name string) string { return name }, cmp.Compare)
	l.Usages = canonicalSet(l.Usages, func(usage Usage) Usage { return usage }, cmp.Compare)
	l.DNSNames = canonicalSet(l.DNSNames, strings.ToLower, cmp.Compare)
	l.IPAddresses = canonicalSet(l.IPAddresses, netip.Addr.Unmap, netip.Addr.Compare)
	return l
}

func canonicalSet[T comparable](items []T, tidy func(T) T, order func(T, T) int) []T {
	var set []T
	for _, item := range items {
		set = append(set, tidy(item))
	}
	slices.SortFunc(set, order)
	return slices.Compact(set)
}

// Equal reports whether the two describe the same certificate.
func (l Leaf) Equal(other Leaf) bool {
	return l.Validity == other.Validity && l.Covers(other) && other.Covers(l)
}

// Covers reports whether l has other's subject, and at least its names and usages.
func (l Leaf) Covers(other Leaf) bool {
	l, other = l.canonical(), other.canonical()
	return l.sameSubject(other) && subset(other.DNSNames, l.DNSNames) && subset(other.IPAddresses, l.IPAddresses) && subset(other.Usages, l.Usages)
}

func (l Leaf) sameSubject(other Leaf) bool {
	return l.CommonName == other.CommonName && slices.Equal(l.canonical().Organizations, other.canonical().Organizations)
}

func subset[T comparable](some, all []T) bool {
	return !slices.ContainsFunc(some, func(item T) bool { return !slices.Contains(all, item) })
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

// dnsName allows an underscore, as TLS clients do, and a leading wildcard label.
var dnsName = regexp.MustCompile(`^(\*\.)?(\w([\w-]{0,61}\w)?\.)*\w([\w-]{0,61}\w)?$`)

// ValidateDNSName refuses a name that no TLS client would match.
func ValidateDNSName(name string) error {
	if _, err := netip.ParseAddr(name); err == nil {
		return fmt.Errorf("%.80q is an IP address, and clients look for those among the IP addresses only; move it there", name)
	}
	// A last label of digits is a mistyped address.
	last := name[strings.LastIndex(name, ".")+1:]
	if len(name) > 253 || !dnsName.MatchString(name) || strings.Trim(last, "0123456789") == "" {
		return fmt.Errorf("%.80q is not a DNS name; give labels of ASCII letters, digits and '-' between single dots, at most 253 characters, with no scheme, port or final dot, and '*' only as the whole first label", name)
	}
	return nil
}

// ParseAddress reads an IP address that a certificate can hold.
func ParseAddress(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(text)
	if err != nil || address.Zone() != "" {
		return netip.Addr{}, fmt.Errorf("%.80q is not an IP address; give one such as 10.0.0.1 or fd00::1, without port, zone or prefix length", text)
	}
	return address.Unmap(), nil
}

// ValidateSubjectPart refuses text that cannot be a user's or a group's name.
func ValidateSubjectPart(text string) error {
	switch {
	case text == "":
		return errors.New("the name is empty; give one, or leave it out")
	case len(text) > maxSubjectPart:
		return fmt.Errorf("the name is longer than %d bytes; use a shorter one", maxSubjectPart)
	case !utf8.ValidString(text) || strings.TrimSpace(text) != text || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return fmt.Errorf("the name %.80q has white space at an end, or an unprintable character; remove it", text)
	}
	return nil
}

// Validate returns a *RefusalError for a leaf that cannot be issued or used.
func (l Leaf) Validate() error {
	switch names := len(l.DNSNames) + len(l.IPAddresses); {
	case names > MaxAltNames:
		return Refuse("dns_names", "Too many names", "A certificate takes at most %d DNS names and IP addresses, not %d. Use a wildcard, or several certificates.", MaxAltNames, names)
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

func checkEach(argument string, check func(string) error, names ...string) error {
	for _, name := range names {
		if err := check(name); err != nil {
			return Refuse(argument, "Unusable name", "%s.", sentence(err))
		}
	}
	return nil
}

// Issue signs leaf for key with the CA that does purpose's work. The leaf comes
// first, and behind it go the links by which a peer that holds any earlier
// bundle of this cluster can verify it. Send them all.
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
	leaf = leaf.canonical()
	template := pki.Leaf{CommonName: leaf.CommonName, Organizations: leaf.Organizations, DNSNames: leaf.DNSNames, Validity: leaf.Validity}
	for _, address := range leaf.IPAddresses {
		template.IPAddresses = append(template.IPAddresses, net.IP(address.AsSlice()))
	}
	for _, usage := range leaf.Usages {
		template.Usages = append(template.Usages, usage.extended())
	}
	cert, err := signer.Issue(template, key, now)
	if err != nil {
		return nil, err
	}
	trusted, retired := c.Certificates(purpose)
	return withLinks(cert, append(trusted, retired...), now), nil
}

// Certificates returns the bundle of the CA that does purpose's work, and what
// retirement has taken out of it. Both are empty if there is no such CA.
func (t *Trust) Certificates(purpose Purpose) (trusted, retired []*x509.Certificate) {
	purpose, _ = t.Distribution.Resolve(purpose)
	trusted, _ = pki.ParseCertificates(t.Bundles[purpose])
	retired, _ = pki.ParseCertificates(t.Retired[purpose])
	return trusted, retired
}

// withLinks returns leaf and every issuer above it that is not a root. A retired
// cross-certificate is one: sending it makes nobody trust the old root, and
// keeps a peer working that has yet to load the new one.
func withLinks(leaf *x509.Certificate, candidates []*x509.Certificate, now time.Time) []*x509.Certificate {
	chain := []*x509.Certificate{leaf}
	for i := 0; i < len(chain); i++ {
		for _, candidate := range candidates {
			if !pki.SelfIssued(candidate) && now.Before(candidate.NotAfter) && !pki.Contains(chain, candidate) && pki.Issued(candidate, chain[i]) {
				chain = append(chain, candidate)
			}
		}
	}
	return chain
}
