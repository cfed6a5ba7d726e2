package node

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
)

// Found is a distribution's data on a host.
type Found struct {
	Distribution identity.Distribution
	DataDir      string
}

// detect finds the distribution from its files alone. Either argument may be
// empty; what is given is taken as it is.
func (t Target) detect(finder *service.Finder, given identity.Distribution, dataDir string) (Found, error) {
	candidates := identity.Distributions()
	if given != "" {
		candidates = []identity.Distribution{given}
	}
	var tried []string
	var unknown error
	for _, candidate := range candidates {
		driver := t.Drivers[candidate]
		dirs, err := driver.DataDirs(t.Host, finder, dataDir)
		// A service that is not in use, or that the user named, may be of another distribution.
		flags, isUnknown := errors.AsType[distro.UnknownFlagsError](err)
		if isUnknown && (finder.IsNamed() || flags.Command.Use < distro.Enabled) {
			unknown = cmp.Or(unknown, err)
			continue
		}
		if err != nil {
			return Found{}, err
		}
		for _, dir := range dirs {
			if identified, ok := driver.Identify(t.Host, dir); ok {
				return Found{Distribution: cmp.Or(given, identified), DataDir: dir}, nil
			}
		}
		likeliest := t.Host.Path(dirs[0])
		if !slices.Contains(tried, likeliest) {
			tried = append(tried, likeliest)
		}
	}
	if unknown != nil {
		return Found{}, unknown
	}
	return Found{}, fmt.Errorf("found no k3s, RKE2, k0s or etcd files in %s; give the data directory with --data-dir", strings.Join(tried, ", "))
}
