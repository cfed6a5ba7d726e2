package identity_test

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// service is a stand-in for a CA that keeps its key, and counts its calls.
type service struct {
	cert *x509.Certificate
	key  crypto.Signer
	// edit changes a certificate before it is signed.
	edit pkitest.Edit
	// signAs, if set, signs in the CA's place.
	signAs            *pkitest.CA
	keyErr, signErr   error
	asked, signatures int
}

func serviceOf(ca pkitest.CA) *service { return &service{cert: ca.Cert, key: ca.Key} }

func (*service) String() string { return "the service" }

func (s *service) PublicKey(context.Context) (crypto.PublicKey, error) {
	s.asked++
	return s.key.Public(), s.keyErr
}

func (s *service) SignCA(_ context.Context, order pki.Order) (*x509.Certificate, error) {
	s.signatures++
	if err := errors.Join(s.signErr, order.Request.CheckSignature()); err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               order.Request.Subject,
		PublicKey:             order.Request.PublicKey,
		NotBefore:             order.Now.Add(-30 * time.Second),
		NotAfter:              order.End,
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		CRLDistributionPoints: []string{"http://pki.example.com/" + strings.Repeat("x", 800)},
	}
	if s.edit != nil {
		s.edit(template)
	}
	parent := s.cert
	key := s.key
	if s.signAs != nil {
		parent = s.signAs.Cert
		key = s.signAs.Key
	}
	return x509.ParseCertificate(pkitest.Must(x509.CreateCertificate(rand.Reader, template, parent, template.PublicKey, key)))
}

func remote(s *service, above ...pkitest.CA) *identity.Issuer {
	return pkitest.Must(identity.ParseRemoteIssuer(pki.EncodeCertificates(s.cert)+pkitest.Bundle(above...), s, nil))
}

func rehearse(request identity.Request, stored identity.Primary) (identity.Primary, error) {
	_, planned, err := identity.Next(request, stored, identity.Attempt{Now: time.Now(), Rehearsal: true})
	return planned, err
}

func rsaRoot(t *testing.T) *service {
	t.Helper()
	key := pkitest.Must(rsa.GenerateKey(rand.Reader, 2048))
	template := *pkitest.Root("rsa").Cert
	template.SignatureAlgorithm = x509.SHA256WithRSA
	template.PublicKey = key.Public()
	der := pkitest.Must(x509.CreateCertificate(rand.Reader, &template, &template, key.Public(), key))
	return &service{cert: pkitest.Must(x509.ParseCertificate(der)), key: key}
}

func TestAPlanSignsNothingAndForetellsTheApply(t *testing.T) {
	root := pkitest.Root("company")
	issuing := root.Sub("issuing")
	first := serviceOf(issuing)
	sibling := serviceOf(root.Sub("sibling"))
	other := rsaRoot(t)
	signatures := func() int { return first.signatures + sibling.signatures + other.signatures }

	var stored identity.Primary
	for _, c := range []struct {
		name       string
		request    identity.CARequest
		signatures int
	}{
		{name: "generation 1", request: under(remote(first, root), caRequest(1, 1, 1)), signatures: 1},
		{name: "a plain rotation", request: under(remote(first, root), caRequest(2, 1, 1)), signatures: 1},
		{name: "the same CA's key in hand", request: under(issuerOf(issuing, root), caRequest(3, 1, 1))},
		{name: "another CA under the root", request: under(remote(sibling, root), caRequest(4, 4, 1)), signatures: 1},
		{name: "a root that signs", request: under(remote(other), caRequest(5, 5, 4)), signatures: 1},
		{name: "a plain rotation under it", request: under(remote(other), caRequest(6, 5, 5)), signatures: 1},
		{name: "self-made roots", request: caRequest(7, 7, 5)},
		{name: "back to a service", request: under(remote(first, root), caRequest(8, 8, 7)), signatures: 1},
	} {
		before := signatures()
		planned, err := rehearse(c.request, stored)
		if err != nil || signatures() != before {
			t.Fatalf("%s: the plan had %d certificates signed: %v", c.name, signatures()-before, err)
		}
		next := step[*identity.Roots](t, c.request, stored)
		if got := signatures() - before; got != c.signatures {
			t.Errorf("%s: the apply had %d certificates signed", c.name, got)
		}
		draft := pkitest.Must(identity.As[*identity.Roots](planned))
		if draft.Change != next.Change || (c.request.Issuer != nil && draft.CAHash != next.CAHash) {
			t.Errorf("%s: planned %+v, and applied %+v", c.name, draft.Change, next.Change)
		}
		if next.CAHash != pkitest.Must(pki.CAHash(next.Trust().Bundle(), time.Now())) {
			t.Errorf("%s: the stored hash is not the bundle's", c.name)
		}
		if c.signatures > 0 && len(draft.Trust().Bundle()) < len(next.Trust().Bundle()) {
			t.Errorf("%s: the plan left too little room", c.name)
		}
		if old, ok := stored.(*identity.Roots); ok {
			wantMutualTrust(t, old, next, identity.PurposeServer)
		}
		stored = next
	}
}

func TestOnlyANewGenerationNeedsTheSigner(t *testing.T) {
	s := serviceOf(pkitest.Root("company"))
	first := step[*identity.Roots](t, caRequest(1, 1, 1), nil)
	second := step[*identity.Roots](t, under(remote(s), caRequest(2, 2, 1)), first)
	s.asked = 0
	s.keyErr = errors.New("it is down")
	step[*identity.Roots](t, under(remote(s), caRequest(2, 2, 1)), second)
	step[*identity.Roots](t, under(remote(s), caRequest(2, 2, 2)), second)
	if s.asked != 0 || s.signatures != 1 {
		t.Errorf("the signer was asked %d times, and signed %d", s.asked, s.signatures)
	}
	wantRefusal(t, under(remote(s), caRequest(3, 2, 1)), second, "issuer", "the service", "it is down")
}

func TestAPlanRefusesARemoteIssuerWithoutSigning(t *testing.T) {
	root := pkitest.Root("company")
	mismatched := serviceOf(root.Sub("issuing"))
	mismatched.key = pkitest.NewKey()
	for want, s := range map[string]*service{
		"does not match":         mismatched,
		"path length 0":          serviceOf(root.Sub("issuing", pkitest.PathLength(0))),
		"expired on":             serviceOf(root.Sub("issuing", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Hour) })),
		"not authorized to sign": serviceOf(root.Sub("issuing", func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} })),
	} {
		request := under(remote(s, root), caRequest(1, 1, 1))
		_, err := rehearse(request, nil)
		pkitest.WantError(t, err, want)
		wantRefusal(t, request, nil, "issuer", want)
		if s.signatures != 0 {
			t.Errorf("%s: something was signed", want)
		}
	}

	tight := serviceOf(pkitest.Root("tight", pkitest.PathLength(1)))
	stored := step[*identity.Roots](t, under(remote(tight), caRequest(1, 1, 1)), nil)
	leaving := under(remote(serviceOf(root)), caRequest(2, 2, 1))
	_, err := rehearse(leaving, stored)
	pkitest.WantError(t, err, "allow_outage")
	leaving.AllowOutage = true
	if next := step[*identity.Roots](t, leaving, stored); !next.Change.Outage {
		t.Error("the outage is not recorded")
	}
}

func TestAWrongCertificateIsRefused(t *testing.T) {
	root := pkitest.Root("company")
	issuing := root.Sub("issuing")
	editing := func(edit pkitest.Edit) service { return service{edit: edit} }
	otherID := pkitest.CA{Cert: new(*issuing.Cert), Key: issuing.Key}
	otherID.Cert.SubjectKeyId = []byte("other")
	stored := step[*identity.Roots](t, under(issuerOf(issuing, root), caRequest(1, 1, 1)), nil)
	for want, s := range map[string]service{
		"no thanks":            {signErr: errors.New("no thanks")},
		"signed by another CA": {signAs: new(root.Sub("issuing"))},
		"key identifier":       {signAs: &otherID},
		"another key":          editing(func(c *x509.Certificate) { c.PublicKey = pkitest.NewKey().Public() }),
		`subject "CN=other"`:   editing(func(c *x509.Certificate) { c.Subject = pkix.Name{CommonName: "other"} }),
		"CA:TRUE":              editing(func(c *x509.Certificate) { c.IsCA = false }),
		"keyCertSign":          editing(func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageDigitalSignature }),
		"extended key usage":   editing(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }),
		"after 32 days":        editing(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(32 * 24 * time.Hour) }),
		"later than":           editing(func(c *x509.Certificate) { c.NotAfter = c.NotAfter.Add(time.Hour) }),
		"valid only from":      editing(func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }),
		"SHA-1":                editing(func(c *x509.Certificate) { c.SignatureAlgorithm = x509.ECDSAWithSHA1 }),
		"no limit on names":    editing(func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} }),
		"has room for":         editing(func(c *x509.Certificate) { c.OCSPServer = c.CRLDistributionPoints }),
		"critical extension": editing(func(c *x509.Certificate) {
			c.ExtraExtensions = []pkix.Extension{{Id: []int{1, 2, 3}, Critical: true, Value: []byte{5, 0}}}
		}),
	} {
		s.cert = issuing.Cert
		s.key = issuing.Key
		wantRefusal(t, under(remote(&s, root), caRequest(1, 1, 1)), nil, "issuer", want, "the service", "store is unchanged")
		wantRefusal(t, under(remote(&s, root), caRequest(2, 1, 1)), stored, "issuer", want)
	}

	ahead := serviceOf(issuing)
	ahead.edit = func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Minute) }
	step[*identity.Roots](t, under(remote(ahead, root), caRequest(2, 1, 1)), stored)
}
