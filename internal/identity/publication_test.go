package identity_test

import (
	"slices"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// behind returns the request for a generation while an issuer serves the keys of published.
func behind(published *identity.ServiceKeys, generation int) identity.ServiceKeysRequest {
	request := keysRequest(generation, 1)
	jwks := pkitest.Must(pki.JWKS(pkitest.Must(published.Trusted())))
	request.Published = &identity.Publication{KeyIDs: pki.KeyIDsIn(jwks)}
	return request
}

func TestOnlyAPublishedKeyComesToSign(t *testing.T) {
	first := step[*identity.ServiceKeys](t, keysRequest(1, 1), nil)
	second := step[*identity.ServiceKeys](t, behind(first, 2), first)
	wantRefusal(t, behind(first, 3), second, "generation", "not in published_jwks_wo", "generation = 2 first")

	leak := behind(first, 4)
	leak.Incident.Text = "leak"
	leak.RetireBefore = 4
	if refused := foreseesEach(t, second, time.Now(), behind(first, 2), behind(first, 3), behind(second, 3), leak); refused != 1 {
		t.Errorf("%d steps were refused, want only the rotation behind the first keys", refused)
	}
}

func TestAnImportedKeyGetsASuccessorToPublish(t *testing.T) {
	file := pki.NewSecret(pkitest.SEC1(pkitest.NewKey()) + pkitest.SEC1(pkitest.NewKey()))
	imported := pkitest.Must(identity.ImportServiceKeys("prod", file, pki.Secret{}, pki.Secret{}, time.Now()))
	wantRefusal(t, behind(imported, 2), imported, "generation", "generation = 1 first")

	announced := step[*identity.ServiceKeys](t, behind(imported, 1), imported)
	sameSigner := pki.SameKey(pkitest.Must(announced.SigningKey()), pkitest.Must(imported.SigningKey()))
	_, impact := announced.Describe()
	if !sameSigner || !slices.Equal(generations(announced), []int{1, 2, 1}) || impact != identity.ImpactNone {
		t.Errorf("the same signer: %t; generations %v; impact %s", sameSigner, generations(announced), impact)
	}
	if again := step[*identity.ServiceKeys](t, behind(imported, 1), announced); again.Serial != announced.Serial {
		t.Error("a second successor was made")
	}

	wantRefusal(t, behind(imported, 2), announced, "generation", "generation = 1 first")
	rotated := step[*identity.ServiceKeys](t, behind(announced, 2), announced)
	if announced.GenerationOf(pkitest.Must(rotated.SigningKey())) != 2 || !rotated.Change.TwoRounds {
		t.Errorf("the published key does not sign, after a round that adds trust: %+v", rotated.Change)
	}
}
