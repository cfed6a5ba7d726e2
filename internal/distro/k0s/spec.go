package k0s

import (
	"errors"
	"regexp"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// KeyMode lets k0s's components read a key. They run as users of their own, in group root.
// See CertSecureMode in k0sproject/k0s, pkg/constant/constant.go.
const KeyMode = 0o640

// Spec describes k0s. A controller has the role server, and a worker the role agent.
var Spec = distro.Spec{
	DataDir: "/var/lib/k0s",
	TLSDir:  "pki",
	CAFiles: map[identity.Purpose]distro.Pair{
		identity.PurposeServer:        distro.PairNamed("ca"),
		identity.PurposeRequestHeader: distro.PairNamed("front-proxy-ca"),
		identity.PurposeEtcd:          distro.PairNamed("etcd/ca"),
	},
	KeyMode:        KeyMode,
	SigningKeyFile: ServiceKey,
	KeyFiles:       keyFiles,
	Program: distro.Program{
		Name: "k0s",
		// "server" is an alias. See k0sproject/k0s, cmd/controller/controller.go.
		Roles:    map[string]identity.Role{"controller": identity.RoleServer, "server": identity.RoleServer, "worker": identity.RoleAgent},
		Switches: regexp.MustCompile(`^(d|debug|enable-.*|ignore-pre-flight-checks|init-only|no-taints|single|v|verbose)$`),
	},
	Services: map[identity.Role]string{
		identity.RoleServer: "k0scontroller",
		identity.RoleAgent:  "k0sworker",
	},
	Launch: distro.Launch{CheckJoin: checkJoin},
}

func checkJoin(node distro.LaunchSettings) error {
	if node.Role == identity.RoleAgent && node.JoinURL == "" {
		return errors.New("a k0s worker's token holds the controllers' address, so it cannot join without one; set join_url, such as https://k0s.example.com")
	}
	return nil
}
