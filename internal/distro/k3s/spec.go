package k3s

import (
	"regexp"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

const tlsDir = "server/tls"

// CAFiles names the files of the five CAs, relative to the tls directory. See
// CreateRuntimeCertFiles in k3s-io/k3s, pkg/daemons/control/deps/deps.go.
var CAFiles = map[identity.Purpose]distro.Pair{
	identity.PurposeServer:        distro.PairNamed("server-ca"),
	identity.PurposeClient:        distro.PairNamed("client-ca"),
	identity.PurposeRequestHeader: distro.PairNamed("request-header-ca"),
	identity.PurposeEtcdServer:    distro.PairNamed("etcd/server-ca"),
	identity.PurposeEtcdPeer:      distro.PairNamed("etcd/peer-ca"),
}

// The key files beside the CAs.
const (
	ServiceKey        = "service.key"
	ServingKubeletKey = "serving-kubelet.key"
	ClientKubeletKey  = "client-kubelet.key"
)

// switches matches the flags that take no value.
var switches = regexp.MustCompile(`^(cluster-init|cluster-reset|debug|disable-.*|docker|embedded-registry|enable-.*|` +
	`etcd-(disable-snapshots|expose-metrics|s3|s3-insecure|s3-skip-ssl-verify|snapshot-compress)|flannel-(external-ip|ipv6-masq)|` +
	`no-flannel|nonroot-devices|prefer-bundled-bin|protect-kernel-defaults|rootless|secrets-encryption|selinux|` +
	`supervisor-metrics|tls-san-security|with-node-id|alsologtostderr)$`)

// Spec describes k3s, RKE2 or k3os.
func Spec(d identity.Distribution) distro.Spec {
	layout := NewLayout(d, "")
	return distro.Spec{
		DataDir:        layout.DataDir,
		TLSDir:         tlsDir,
		CAFiles:        CAFiles,
		KeyMode:        distro.PrivateMode,
		SigningKeyFile: ServiceKey,
		KeyFiles:       keyFiles,
		Program: distro.Program{
			Name:        layout.Program(),
			Roles:       map[string]identity.Role{"server": identity.RoleServer, "agent": identity.RoleAgent},
			Switches:    switches,
			VariableDir: layout.etc(""),
		},
		Services: map[identity.Role]string{
			identity.RoleServer: layout.usualService(true),
			identity.RoleAgent:  layout.usualService(false),
		},
		Launch: layout.launch(),
	}
}

func keyFiles(keys *identity.ServiceKeys) ([]distro.File, error) {
	return []distro.File{
		{Path: ServiceKey, Content: keys.ServiceKey, Mode: distro.PrivateMode},
		{Path: ServingKubeletKey, Content: keys.ServingKubeletKey, Mode: distro.PrivateMode},
		{Path: ClientKubeletKey, Content: keys.ClientKubeletKey, Mode: distro.PrivateMode},
	}, nil
}
