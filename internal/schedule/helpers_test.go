package schedule_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/schedule"
)

// start is day 0. It is near the real date, by which pkitest dates its certificates.
var start = time.Now().UTC().Truncate(time.Second)

func day(n int) time.Time { return start.Add(time.Duration(n) * pki.Day) }

// days returns a schedule. A period of 0 is not set.
func days(rotate, roots, retire int) identity.Policy {
	const day = identity.Period(pki.Day)
	return identity.Policy{Schedule: identity.Schedule{
		RotateEvery:      identity.Period(rotate) * day,
		RotateRootsEvery: identity.Period(roots) * day,
		RetireAfter:      identity.Period(retire) * day,
	}}
}

func caOn(policy identity.Policy, edits ...func(*identity.CARequest)) identity.CARequest {
	request := identity.NewCARequest("prod", identity.K3s)
	request.Policy = policy
	for _, edit := range edits {
		edit(&request)
	}
	return request
}

func using(algorithm pki.Algorithm) func(*identity.CARequest) {
	return func(q *identity.CARequest) { q.Algorithm = algorithm }
}

func keysOn(policy identity.Policy, algorithm pki.Algorithm) identity.ServiceKeysRequest {
	request := identity.NewServiceKeysRequest("prod")
	request.Policy = policy
	request.Algorithm = algorithm
	return request
}

func tokenOn(policy identity.Policy, keep int) identity.TokenRequest {
	return identity.TokenRequest{Policy: policy, Kind: identity.KindServerToken, Cluster: "prod", Generation: 1, Keep: keep}
}

func step(generation, rootGeneration, retireBefore int) schedule.Step {
	return schedule.Step{Generation: generation, RootGeneration: rootGeneration, RetireBefore: retireBefore}
}

// take does what an apply does with a step.
func take(request identity.Request, step schedule.Step, stored identity.Primary, now time.Time) (identity.Primary, error) {
	switch q := request.(type) {
	case identity.CARequest:
		q.Generation = step.Generation
		q.RootGeneration = step.RootGeneration
		q.RetireBefore = step.RetireBefore
		request = q
	case identity.ServiceKeysRequest:
		q.Generation = step.Generation
		q.RetireBefore = step.RetireBefore
		request = q
	case identity.TokenRequest:
		q.Generation = step.Generation
		request = q
	}
	_, next, err := identity.Next(request, stored, identity.Attempt{Now: now, RSAKey: pkitest.PooledRSAKey})
	return next, err
}

// history returns a record that was made on day 0, and took each of steps on its day.
func history(t *testing.T, request identity.Request, steps map[int]schedule.Step) identity.Primary {
	t.Helper()
	record := pkitest.Must(take(request, step(1, 1, 1), nil, day(0)))
	for _, n := range slices.Sorted(maps.Keys(steps)) {
		var err error
		record, err = take(request, steps[n], record, day(n))
		if err != nil {
			t.Fatal(err)
		}
	}
	return record
}

// imported returns the CAs of a running cluster, imported on day 0.
func imported(edits ...pkitest.Edit) identity.Primary {
	bundles := map[identity.Purpose]string{}
	keys := map[identity.Purpose]pki.Secret{}
	for _, purpose := range identity.K3s.Purposes() {
		root := pkitest.Root(string(purpose), edits...)
		bundles[purpose] = pkitest.Bundle(root)
		keys[purpose] = pki.NewSecret(pkitest.SEC1(root.Key))
	}
	return pkitest.Must(identity.ImportCAs("prod", identity.K3s, bundles, keys, day(0)))
}
