package syncer

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func TestWhichPublishedCAsAreRetired(t *testing.T) {
	for _, distribution := range []identity.Distribution{identity.K3s, identity.RKE2, identity.K0s} {
		request := identity.NewCARequest("prod", distribution)
		var stored identity.Primary
		apply := func() (*identity.Trust, []*x509.Certificate) {
			_, next, err := identity.Next(request, stored, identity.Attempt{Now: time.Now()})
			stored = pkitest.Must(next, err)
			trust := pkitest.Must(identity.As[*identity.Roots](stored)).Trust()
			bundle, _ := trust.Certificates(identity.PurposeClient)
			return trust, bundle
		}
		want := func(when string, retired bool, trust *identity.Trust, published []*x509.Certificate) {
			found := false
			for _, cert := range published {
				found = found || isRetired(cert, trust)
			}
			if found != retired {
				t.Errorf("%s, %s: retired is %v", distribution, when, found)
			}
		}
		_, first := apply()
		request.Generation = 2
		trust, _ := apply()
		want("on the same root", false, trust, first)

		request.Generation = 3
		request.RootGeneration = 3
		request.AllowOutage = true
		trust, _ = apply()
		if distribution != identity.K0s {
			want("before retirement", false, trust, first)
			request.RetireBefore = 3
		}
		trust, current := apply()
		want("at last", true, trust, first)
		want("the current bundle", false, trust, current)
		want("the operator's own", false, trust, []*x509.Certificate{pkitest.Root("own").Cert})
	}
}
