package leaves

import (
	"os"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
)

// A distribution makes a missing file anew when it starts. Renaming the file,
// where deleting would do, lets it come back if that start never happens.
const asideSuffix = ".k3spki-old"

// Locate returns name, or where the file is while it is set aside.
func Locate(h host.Host, name string) string {
	if !h.Exists(name) && h.Exists(name+asideSuffix) {
		return name + asideSuffix
	}
	return name
}

// SetAside takes files out of the distribution's sight.
func SetAside(h host.Host, names ...string) error {
	for _, name := range names {
		if err := h.Rename(name, name+asideSuffix); err != nil {
			return err
		}
	}
	return nil
}

// PutBack undoes SetAside for files that belong together, such as a certificate
// and its key. If any of them has been made anew, the old ones are deleted instead.
func PutBack(h host.Host, names ...string) error {
	replaced := slices.ContainsFunc(names, func(name string) bool {
		current, err := h.Stat(name)
		old, oldErr := h.Stat(name + asideSuffix)
		return err == nil && oldErr == nil && !os.SameFile(current, old)
	})
	for _, name := range names {
		aside := name + asideSuffix
		if !h.Exists(aside) {
			continue
		}
		// Unlike a rename, a link cannot overwrite what a start has just made.
		if !replaced {
			if err := h.Link(aside, name); err != nil {
				return err
			}
		}
		if err := h.Remove(aside); err != nil {
			return err
		}
	}
	return nil
}
