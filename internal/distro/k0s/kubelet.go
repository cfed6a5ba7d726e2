package k0s

import (
	"path"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

const (
	kubeletClientFile = "kubelet-client-current.pem"
	kubeletServerFile = "kubelet-server-current.pem"
)

// Kubelet is how k0s runs a node's kubelet, or would.
type Kubelet struct {
	// CertDir is where it keeps its certificates.
	CertDir string
	// NodeName is empty unless it is another than the host's name. It also names a controller's Lease.
	NodeName string
}

// ReadKubelet follows the service's flags. The kubelet's certificates are below
// --kubelet-root-dir unless --kubelet-extra-args moves them.
// See Start in k0sproject/k0s, pkg/component/worker/kubelet.go.
func ReadKubelet(disk distro.Disk, setup Setup) Kubelet {
	command := setup.Command
	rootDir, _ := command.Flag("kubelet-root-dir")
	extraFlag, _ := command.Flag("kubelet-extra-args")
	extra := splitArguments(extraFlag.Value)
	kubelet := Kubelet{NodeName: extra["--hostname-override"]}
	switch {
	case extra["--cert-dir"] != "":
		kubelet.CertDir = command.Path(extra["--cert-dir"])
	case rootDir.Value != "":
		kubelet.CertDir = path.Join(command.Path(rootDir.Value), "pki")
	default:
		// The flag may be behind a script. A kubelet that has joined says where it looks.
		kubelet.CertDir = configuredCertDir(disk, setup.Layout)
	}
	return kubelet
}

// splitArguments knows only the form --NAME=VALUE, and no quotes.
// See Split in k0sproject/k0s, internal/pkg/flags/flags.go.
func splitArguments(text string) map[string]string {
	arguments := map[string]string{}
	for word := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(word, "=")
		arguments[name] = value
	}
	return arguments
}

// configuredCertDir returns the directory of the certificate that kubelet.conf names, or the default.
func configuredCertDir(disk distro.Disk, layout Layout) string {
	var config struct {
		Users []struct {
			User struct {
				Certificate string `yaml:"client-certificate"`
			}
		}
	}
	text, _ := disk.Read(layout.KubeletConfig()) // absent until the node has joined
	_ = yaml.Unmarshal([]byte(text), &config)    // it then names no certificate
	for _, entry := range config.Users {
		dir, name := path.Split(entry.User.Certificate)
		if name == kubeletClientFile && path.IsAbs(dir) {
			return path.Clean(dir)
		}
	}
	return path.Join(layout.DataDir, "kubelet/pki")
}

// ClientFile returns the file that has the kubelet's client certificate and its key.
func (k Kubelet) ClientFile() string { return path.Join(k.CertDir, kubeletClientFile) }

// Leaves lists the certificates that the kubelet renews by itself.
func (k Kubelet) Leaves() []distro.Leaf {
	return []distro.Leaf{
		{Path: k.ClientFile(), Watched: true},
		{Path: path.Join(k.CertDir, kubeletServerFile), Watched: true},
	}
}
