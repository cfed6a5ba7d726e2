package k3s

import (
	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

// MemberAddress is where this server's own etcd member listens for clients. k3s writes
// that into etcd's configuration at each start, with any etcd-arg applied. See
// ToConfigFile in k3s-io/k3s, pkg/daemons/executor/executor.go.
func (c Config) MemberAddress(disk distro.Disk) string {
	var etcd struct {
		ListenClientURLs string `yaml:"listen-client-urls"`
	}
	// Without the file, the usual address is the best that is known.
	text, _ := disk.Read(c.Server("db/etcd/config"))
	_ = yaml.Unmarshal([]byte(text), &etcd)
	return distro.MemberAddress(etcd.ListenClientURLs, c.BindAddress())
}
