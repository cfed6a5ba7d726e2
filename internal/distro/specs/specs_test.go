package specs_test

import (
	"path"
	"slices"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// The linter sees that each distribution has a row. This sees that the row is whole.
func TestEverySpecFitsItsShape(t *testing.T) {
	for _, d := range identity.Distributions() {
		spec := specs.Of(d)
		if !path.IsAbs(spec.DataDir) || spec.KeyMode&0o007 != 0 || spec.KeyMode == 0 {
			t.Errorf("%s keeps keys of mode %o in %q", d, spec.KeyMode, spec.DataDir)
		}
		names := map[string]bool{"": true}
		for _, purpose := range d.Purposes() {
			names[spec.CAFiles[purpose].Certificate] = true
			names[spec.CAFiles[purpose].Key] = true
		}
		if len(names)-1 != 2*len(d.Purposes()) {
			t.Errorf("%s lacks two files of its own for each CA: %v", d, spec.CAFiles)
		}
		hasServers := slices.Contains(d.Roles(), identity.RoleServer)
		if hasServers != (spec.KeyFiles != nil) || hasServers != (spec.SigningKeyFile != "") {
			t.Errorf("%s has service keys without servers, or servers without them", d)
		}
		if spec.Services[d.Roles()[0]] == "" {
			t.Errorf("%s has no service", d)
		}
	}
}
