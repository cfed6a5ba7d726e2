package syncer

import (
	"crypto/x509"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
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

// After a retirement, no earlier CA of the store may pass for the operator's own, which sync would not delete.
func TestWhatIsLeftInTheConfigMapIsJudged(t *testing.T) {
	for _, distribution := range []identity.Distribution{identity.K3s, identity.K0s} {
		request := identity.NewCARequest("prod", distribution)
		request.AllowOutage = true
		var stored identity.Primary
		var trust *identity.Trust
		var published, current []*x509.Certificate
		for _, generations := range [][3]int{{1, 1, 1}, {2, 1, 1}, {3, 3, 1}, {4, 3, 3}} {
			request.Generation = generations[0]
			request.RootGeneration = generations[1]
			if distribution != identity.K0s {
				request.RetireBefore = generations[2]
			}
			_, next, err := identity.Next(request, stored, identity.Attempt{Now: time.Now()})
			stored = pkitest.Must(next, err)
			trust = pkitest.Must(identity.As[*identity.Roots](stored)).Trust()
			current, _ = clientCAsOf(trust)
			published = append(published, current...)
		}
		judge := func(held []*x509.Certificate, more ...*x509.Certificate) rollout.Revocation {
			s := step{stored: &records.Records{Trust: trust}}
			s.inventory.Authorities = []leaves.Authority{{Bundle: held}}
			return s.judgeClientCAs(kube.ClientCAs{Certificates: slices.Concat(published, more)})
		}
		if got := judge(current); got.Retired == "" || got.Foreign != "" {
			t.Errorf("%s, after the retirement: %+v", distribution, got)
		}
		if got := judge(published); got.Retired != "" {
			t.Errorf("%s, on a server that would put them back: %+v", distribution, got)
		}
		if got := judge(current, pkitest.Root("own").Cert); !strings.Contains(got.Foreign, "own") {
			t.Errorf("%s, with the operator's CA: %+v", distribution, got)
		}
	}
}
