package ledger_test

import (
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func TestOnlyAPlanUnderAnIssuerEndsInADraft(t *testing.T) {
	l, _ := newLedger()
	company := pkitest.Root("company")
	issuer := pkitest.Must(identity.ParseIssuer(pkitest.Bundle(company), pki.NewSecret(pkitest.PKCS8(company.Key)), nil))
	for generation := 1; generation <= 2; generation++ {
		request := cas(generation)
		request.Issuer = issuer
		planned, err := l.Plan(t.Context(), request, nil)
		if err != nil {
			t.Fatalf("generation %d: %v", generation, err)
		}
		if !identity.IsDraft(planned.Record) || !planned.Data.IsZero() {
			t.Errorf("generation %d: the plan made a record that could be stored", generation)
		}
		applied := apply(t, l, request, nil)
		if identity.IsDraft(applied.Record) || applied.Serial != planned.Serial {
			t.Errorf("generation %d: the apply left a draft, or serial %d in place of %d", generation, applied.Serial, planned.Serial)
		}
	}
}
