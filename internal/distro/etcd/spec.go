package etcd

import (
	"errors"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// Spec describes standalone etcd. Its data directory is that of its certificates.
var Spec = distro.Spec{
	DataDir:  "/etc/ssl/etcd/ssl",
	CAFiles:  map[identity.Purpose]distro.Pair{identity.PurposeEtcd: {Certificate: "ca.pem", Key: "ca-key.pem"}},
	KeyMode:  distro.PrivateMode,
	Program:  distro.Program{Name: "etcd", Roles: map[string]identity.Role{"": identity.RoleEtcd}},
	Services: map[identity.Role]string{identity.RoleEtcd: Service},
	Launch:   distro.Launch{Unprivileged: true, CheckJoin: checkJoin},
}

func checkJoin(node distro.LaunchSettings) error {
	if node.JoinURL != "" {
		return errors.New("standalone etcd is joined through its own configuration; leave this out")
	}
	return nil
}
