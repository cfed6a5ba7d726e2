package ledger_test

import (
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// BenchmarkFirstApply is a cluster's share of a first apply, which plans twice.
func BenchmarkFirstApply(b *testing.B) {
	for b.Loop() {
		l, _ := newLedger()
		for _, request := range []identity.Request{cas(1), identity.NewServiceKeysRequest("prod"), token(1)} {
			pkitest.Must(l.Plan(b.Context(), request, nil))
			pkitest.Must(l.Plan(b.Context(), request, nil))
			pkitest.Must(l.Apply(b.Context(), request, nil))
		}
	}
}
