package steps_test

import (
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
)

func TestPlacingASetOnItsWayToTheStore(t *testing.T) {
	first := store{}.apply(generations{1, 1, 1, 1, 1})
	rotated := first.apply(generations{2, 2, 1, 2, 1})
	retired := rotated.apply(generations{2, 2, 2, 2, 2})
	type place struct {
		generation int
		hasSurplus bool
	}
	for name, test := range map[string]struct {
		set      steps.Set
		against  store
		ca, keys place
	}{
		"before a rotation":            {first.set(), rotated, place{1, false}, place{1, false}},
		"after it":                     {rotated.follow(first.set(), allSteps), rotated, place{2, false}, place{2, false}},
		"before a retirement":          {rotated.set(), retired, place{2, true}, place{2, true}},
		"after that":                   {retired.follow(first.set(), allSteps), retired, place{2, false}, place{2, false}},
		"signing with what is retired": {first.set(), retired, place{1, true}, place{0, true}},
		"with no files":                {steps.Set{}, first, place{0, true}, place{0, true}},
	} {
		var ca, keys place
		ca.generation, ca.hasSurplus = test.set.PlaceCAs(&test.against.roots.CA().Trust)
		keys.generation, keys.hasSurplus = steps.PlaceServiceKey(test.set.ServiceKey, test.against.keys)
		if ca != test.ca || keys != test.keys {
			t.Errorf("%s: the CAs are at %+v and the keys at %+v", name, ca, keys)
		}
	}
}
