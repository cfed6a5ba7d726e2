package launch

import (
	"embed"
	"fmt"
	"text/template"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// LatestVersion is the version of the user data that has no known fault.
const LatestVersion = 2

// Any change to what a version renders to gives its users a new launch template,
// and so replaces their machines. A correction is a new version.
//
//go:embed version*.tmpl
var templates embed.FS

func (n Node) version() int { return max(n.UserDataVersion, 1) }

func (n Node) checkVersion() error {
	if n.UserDataVersion < 0 || n.UserDataVersion > LatestVersion {
		return fmt.Errorf("there is no version %d; use %d, or a newer provider", n.UserDataVersion, LatestVersion)
	}
	return nil
}

func (n Node) scripts() *template.Template {
	file := fmt.Sprintf("version%d.tmpl", n.version())
	return template.Must(template.New("").Funcs(template.FuncMap{"quote": quote}).ParseFS(templates, file))
}

const faultsOfVersion1 = `Version 1 stays the default, because new user data replaces the machines of a group. Its faults:

- It runs /etc/default/k3spki as a shell script, so a value with a space or a bracket keeps the service from starting.
- On the first boot, systemd units that require the service do not start.
- It fails if the service is installed after it, and then does not enable sync.
- Under OpenRC, it may not find k3spki in /usr/local/bin. Under Debian's, a server that is elected founder never starts.
- Under OpenRC, or without k3spki's package, k3s's uninstall script stops early and leaves the keys on disk.
- With k3spki 0.1 on the node, K3SPKI_DRY_RUN lets the service start with keys of its own, install signs with the service's AWS key, and a waiting install outlives a stop.

Set user_data_version = 2 when you next replace the machines. It works with every k3spki.`

// VersionWarnings names the known faults of the user data's version.
func (n Node) VersionWarnings() []identity.Notice {
	if n.version() == LatestVersion {
		return nil
	}
	return []identity.Notice{{Title: "Version 1 of the user data has known faults", Detail: faultsOfVersion1}}
}
