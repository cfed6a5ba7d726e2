package identity_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// rotateKeys rotates, and does as a refusal says. It reports whether there was one.
func rotateKeys(t *testing.T, request *identity.ServiceKeysRequest, stored identity.Primary) (identity.Primary, bool) {
	t.Helper()
	request.Generation++
	_, next, refusal := identity.Next(*request, stored, pooled())
	if refusal != nil {
		outline := pkitest.Must(identity.Outline(stored))
		_, _, foreseen := identity.Foresee(*request, outline, identity.Attempt{Now: time.Now(), Rehearsal: true})
		if fmt.Sprint(foreseen) != refusal.Error() {
			t.Fatalf("the apply says %q, and a plan without keys says %v", refusal, foreseen)
		}
		request.RetireBefore = pkitest.Must(strconv.Atoi(advice(t, refusal)["retire_before"]))
		var err error
		_, next, err = identity.Next(*request, stored, pooled())
		if err != nil {
			t.Fatalf("the advice in %q was refused: %v", refusal, err)
		}
	}
	if size := len(pkitest.Must(identity.Encode(next))); size > identity.MaxSize {
		t.Fatalf("generation %d takes %d bytes", request.Generation, size)
	}
	return next, refusal != nil
}

func TestServiceKeysHaveAWayOnWithAnyAlgorithm(t *testing.T) {
	request := keysRequest(0, 1)
	request.Algorithm = pki.RSA4096
	var stored identity.Primary
	for refused := false; !refused; {
		stored, refused = rotateKeys(t, &request, stored)
	}
	if fitted := request.Generation - 2; fitted != request.PlainRotations() || fitted != 68 {
		t.Errorf("%d rotations fit, and %d are promised", fitted, request.PlainRotations())
	}
	for _, algorithm := range pki.Algorithms() {
		request.Algorithm = algorithm
		for range 3 {
			stored, _ = rotateKeys(t, &request, stored)
		}
	}
	request.Incident.Text = strings.Repeat("x", identity.MaxLabelLength)
	request.RetireBefore = request.Generation + 1
	if _, refused := rotateKeys(t, &request, stored); refused {
		t.Error("an incident was refused")
	}
}

func TestImportedServiceKeysHaveAWayOn(t *testing.T) {
	var file strings.Builder
	file.WriteString(pkitest.SEC1(pkitest.NewKey()))
	var largest identity.Primary
	for {
		for range 10 {
			file.WriteString(pkitest.Must(pki.EncodePublicKeys(pkitest.NewKey().Public())))
		}
		imported, err := identity.ImportServiceKeys("prod", pki.NewSecret(file.String()), pki.Secret{}, pki.Secret{}, time.Now())
		if err != nil {
			pkitest.WantError(t, err, "no room for a rotation")
			break
		}
		largest = imported
	}
	request := keysRequest(1, 1)
	request.Algorithm = pki.RSA4096
	for range 5 {
		largest, _ = rotateKeys(t, &request, largest)
	}
	if request.RetireBefore != 2 {
		t.Errorf("retire_before is %d, so the record was never full", request.RetireBefore)
	}
}
