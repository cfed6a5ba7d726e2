package identity_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func keysRequest(generation, retireBefore int) identity.ServiceKeysRequest {
	return identity.ServiceKeysRequest{Cluster: "prod", Generation: generation, RetireBefore: retireBefore, Algorithm: pki.ECDSAP256}
}

func generations(keys *identity.ServiceKeys) (all []int) {
	for _, key := range pkitest.Must(keys.Trusted()) {
		all = append(all, keys.GenerationOf(key))
	}
	return all
}

func TestServiceKeyRotationPromotesATrustedKey(t *testing.T) {
	keys := step[*identity.ServiceKeys](t, identity.NewServiceKeysRequest("prod"), nil)
	for _, c := range []struct {
		request identity.ServiceKeysRequest
		want    []int
		impact  identity.Impact
	}{
		{keysRequest(2, 1), []int{2, 3, 1}, identity.ImpactRollingRestart},
		{keysRequest(3, 1), []int{3, 4, 2, 1}, identity.ImpactRollingRestart},
		{keysRequest(3, 2), []int{3, 4, 2}, identity.ImpactDropsTrust},
		{keysRequest(4, 3), []int{4, 5, 3}, identity.ImpactDropsTrust},
	} {
		next := step[*identity.ServiceKeys](t, c.request, keys)
		if _, impact := next.Describe(); !slices.Equal(generations(next), c.want) || impact != c.impact {
			t.Errorf("got %v and %s, want %v and %s", generations(next), impact, c.want, c.impact)
		}
		if keys.GenerationOf(pkitest.Must(next.Signer()).Public()) != next.Generation {
			t.Errorf("servers on generation %d would refuse the tokens of %d", keys.Generation, next.Generation)
		}
		if got := strings.Count(next.ServiceKey.Reveal(), "PRIVATE KEY-----"); got != 2 {
			t.Errorf("service.key holds %d private keys", got/2)
		}
		keys = next
	}
	wantRefusal(t, keysRequest(5, 5), keys, "retire_before", "at most 4", "later apply")
	wantRefusal(t, keysRequest(4, 1), keys, "retire_before", "Set retire_before = 3")
}

func TestAnImportedServiceKeyTakesTwoRounds(t *testing.T) {
	file := pki.NewSecret(pkitest.SEC1(pkitest.NewKey()) + "\r\n" + pkitest.SEC1(pkitest.NewKey()))
	imported := reread[*identity.ServiceKeys](t, pkitest.Must(identity.ImportServiceKeys("prod", file, pki.Secret{}, pki.Secret{}, time.Now())))
	rotated := step[*identity.ServiceKeys](t, keysRequest(2, 1), imported)
	if summary, _ := rotated.Describe(); !imported.ServiceKey.Equal(file) || !strings.Contains(summary, "two rounds") || !slices.Equal(generations(rotated), []int{2, 3, 1, 1}) {
		t.Errorf("%s %v", summary, generations(rotated))
	}
	pkitest.WantError(t, identity.CheckServiceKeyRotation(file, step[*identity.ServiceKeys](t, keysRequest(2, 2), rotated).ServiceKey), "old signing key")

	// Kubernetes would sign with the first key and verify with the second alone.
	trap := pki.NewSecret(pkitest.PKCS8(pkitest.NewKey()) + pkitest.SEC1(pkitest.NewKey()))
	_, err := identity.ImportServiceKeys("prod", trap, pki.Secret{}, pki.Secret{}, time.Now())
	pkitest.WantError(t, err, "SEC1")
}
