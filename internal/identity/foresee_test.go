package identity_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// outlineOf returns record's outline as it comes back from state.
func outlineOf(t *testing.T, record identity.Primary) identity.Primary {
	t.Helper()
	head := record.Head()
	data := pkitest.Must(identity.EncodeOutline(record))
	secretField := regexp.MustCompile(`"(key|root_key|token|salt|\w+_kubelet_key)":"([^"]*)"`)
	for _, field := range secretField.FindAllStringSubmatch(string(data), -1) {
		if field[2] != "withheld" {
			t.Fatalf("the outline of %s holds its %s", head.Kind, field[1])
		}
	}
	if pki.HasPrivateKey(string(data)) {
		t.Fatalf("the outline of %s holds a private key", head.Kind)
	}
	if _, _, err := identity.Decode(head.Cluster, head.Kind, data); err == nil && head.Kind.Class() == identity.KindRoots {
		t.Fatal("an outline passes for a record")
	}
	return pkitest.Must(identity.DecodeOutline(head.Cluster, head.Kind, data))
}

// promises lists what a plan shows as known of a step from before to record.
func promises(before, record identity.Primary) string {
	head := record.Head()
	summary, impact := record.Describe()
	facts := []any{head.Mark, head.Generation, head.Owner, head.Change, summary, impact}
	rotated := head.Generation > before.Head().Generation
	switch record := record.(type) {
	case *identity.Roots:
		if !rotated || !head.Change.NewHash {
			facts = append(facts, record.CAHash)
		}
		if !rotated {
			facts = append(facts, record.Trust().Bundles, record.Trust().Retired)
		}
	case *identity.ServiceKeys:
		trusted := pkitest.Must(record.Trusted())
		if rotated {
			trusted = slices.Delete(trusted, 1, 2) // The next key is new.
		}
		if !rotated || !head.Change.TwoRounds {
			facts = append(facts, pkitest.Must(pki.KeyID(pkitest.Must(record.SigningKey()))), pkitest.Must(pki.JWKS(trusted)))
		}
	}
	return fmt.Sprintln(facts...)
}

// foreseesEach takes stored through requests, and holds each plan on the outline
// against the real step. It returns how many were refused.
func foreseesEach(t *testing.T, stored identity.Primary, at time.Time, requests ...identity.Request) (refused int) {
	t.Helper()
	for i, request := range requests {
		action, next, err := identity.Next(request, stored, identity.Attempt{Now: at})
		foreseenAction, foreseen, foreseenErr := identity.Foresee(request, outlineOf(t, stored), identity.Attempt{Now: at, Rehearsal: true})
		if fmt.Sprint(action, err) != fmt.Sprint(foreseenAction, foreseenErr) {
			t.Fatalf("step %d is %s (%v), and was foreseen as %s (%v)", i, action, err, foreseenAction, foreseenErr)
		}
		if err != nil {
			refused++
			continue
		}
		if want, got := promises(stored, next), promises(stored, foreseen); got != want || !identity.IsOutline(foreseen) {
			t.Fatalf("step %d gives\n%s\nand was foreseen as\n%s", i, want, got)
		}
		stored = next
	}
	return refused
}

func TestAnOutlineForeseesWhatTheCAsDo(t *testing.T) {
	company := pkitest.Root("company")
	issuerA := issuerOf(company.Sub("a"), company)
	issuerB := issuerOf(company.Sub("b"), company)
	narrow := pkitest.Root("narrow", pkitest.PathLength(1))
	on := func(d identity.Distribution, request identity.CARequest) identity.CARequest {
		request.Distribution = d
		return request
	}
	withOutage := func(request identity.CARequest) identity.CARequest {
		request.AllowOutage = true
		return request
	}
	owned := caRequest(4, 3, 3)
	owned.Owner = "other"

	for name, c := range map[string]struct {
		first   identity.CARequest
		later   time.Duration
		steps   []identity.Request
		refused int
	}{
		"own roots": {first: caRequest(1, 1, 1), refused: 6, steps: []identity.Request{
			caRequest(1, 1, 1), caRequest(3, 1, 1), caRequest(2, 1, 1), caRequest(2, 1, 2), caRequest(3, 3, 3), caRequest(3, 3, 1),
			caRequest(3, 3, 3), caRequest(3, 3, 1), on(identity.RKE2, caRequest(3, 3, 3)), owned, caRequest(4, 3, 3),
		}},
		"a company's CA": {first: caRequest(1, 1, 1), refused: 1, steps: []identity.Request{
			under(issuerA, caRequest(2, 2, 1)), under(issuerA, caRequest(3, 2, 2)), under(issuerB, caRequest(4, 2, 2)),
			under(issuerB, caRequest(4, 4, 2)), caRequest(5, 5, 4), caRequest(5, 5, 5),
		}},
		"no room to cross-sign": {first: under(issuerOf(narrow), caRequest(1, 1, 1)), refused: 1, steps: []identity.Request{
			caRequest(2, 2, 1), withOutage(caRequest(2, 2, 1)),
		}},
		"expired roots": {first: caRequest(1, 1, 1), later: 21 * pki.Year, refused: 2, steps: []identity.Request{
			caRequest(2, 1, 1), caRequest(2, 2, 1), withOutage(caRequest(2, 2, 1)),
		}},
		"k0s": {first: on(identity.K0s, caRequest(1, 1, 1)), later: time.Hour, refused: 1, steps: []identity.Request{
			on("", caRequest(2, 1, 1)), on("", caRequest(3, 3, 1)), withOutage(on("", caRequest(3, 3, 1))),
		}},
	} {
		t.Run(name, func(t *testing.T) {
			first := step[*identity.Roots](t, c.first, nil)
			if refused := foreseesEach(t, first, time.Now().Add(c.later), c.steps...); refused != c.refused {
				t.Errorf("%d steps were refused, want %d", refused, c.refused)
			}
		})
	}
}

func TestAnOutlineForeseesWhatServiceKeysAndTokensDo(t *testing.T) {
	keys := func(generation, retireBefore int) identity.Request {
		return identity.ServiceKeysRequest{Cluster: "prod", Generation: generation, RetireBefore: retireBefore, Algorithm: pki.ECDSAP256}
	}
	// This file's signing key is not its first.
	other := pkitest.Must(pki.EncodePublicKeys(pkitest.Root("other").Key.Public()))
	file := pki.NewSecret(other + pkitest.SEC1(pkitest.Root("signer").Key))
	imported := pkitest.Must(identity.ImportServiceKeys("prod", file, pki.Secret{}, pki.Secret{}, time.Now()))
	for _, first := range []*identity.ServiceKeys{step[*identity.ServiceKeys](t, keys(1, 1), nil), imported} {
		if refused := foreseesEach(t, first, time.Now(), keys(1, 1), keys(2, 2), keys(2, 1), keys(3, 1), keys(3, 2), keys(3, 1), keys(4, 3)); refused != 2 {
			t.Errorf("%d steps were refused, want 2", refused)
		}
	}

	token := func(generation int, owner string) identity.Request {
		return identity.TokenRequest{Kind: identity.KindAgentToken, Cluster: "prod", Generation: generation, Owner: owner}
	}
	first := step[*identity.Token](t, token(1, ""), nil)
	if refused := foreseesEach(t, first, time.Now(), token(2, "other"), token(2, ""), token(1, ""), token(3, "")); refused != 2 {
		t.Errorf("%d steps were refused, want 2", refused)
	}
	if strings.Contains(string(pkitest.Must(identity.EncodeOutline(first))), first.Current().Reveal()) {
		t.Error("the outline holds the password")
	}
}

func FuzzDecodeOutline(f *testing.F) {
	request := identity.TokenRequest{Kind: identity.KindAgentToken, Cluster: "prod", Generation: 1}
	_, token, _ := identity.Next(request, nil, now())
	f.Add(pkitest.Must(identity.EncodeOutline(token)))
	f.Add(pkitest.Must(identity.Encode(token)))
	f.Fuzz(func(t *testing.T, data []byte) {
		outline, err := identity.DecodeOutline("prod", identity.KindAgentToken, data)
		if err == nil && !identity.IsOutline(outline) {
			t.Fatal("a whole record was taken for an outline")
		}
	})
}
