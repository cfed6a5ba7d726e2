package etcd_test

import (
	"slices"
	"testing"
	"testing/fstest"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
)

const configFile = `listen-client-urls: https://10.0.0.1:2579
peer-transport-security:
  trusted-ca-file: /ssl/peer-ca.pem
`

func TestReadConfig(t *testing.T) {
	disk := distro.Disk{FS: fstest.MapFS{"etc/etcd.yml": {Data: []byte(configFile)}}}
	type settings = []distro.Setting
	for name, test := range map[string]struct {
		command  distro.Command
		endpoint string
		caFiles  []string
		inDoubt  bool
	}{
		"nothing": {},
		"variables": {
			command: distro.Command{Environment: settings{
				{Name: "ETCD_LISTEN_CLIENT_URLS", Value: "https://10.0.0.1:2383, https://127.0.0.1:2383"},
				{Name: "ETCD_TRUSTED_CA_FILE", Value: "/ssl//ca.pem"},
			}},
			endpoint: "https://127.0.0.1:2383", caFiles: []string{"/ssl/ca.pem"},
		},
		"flags, with every address and a relative path": {
			command:  distro.Command{Dir: "/ssl", Flags: settings{{Name: "listen-client-urls", Value: "https://[::]:2479"}, {Name: "trusted-ca-file", Value: "ca.pem"}}},
			endpoint: "https://127.0.0.1:2479", caFiles: []string{"/ssl/ca.pem"},
		},
		"HTTP set apart": {
			command:  distro.Command{Flags: settings{{Name: "listen-client-urls", Value: "https://localhost:1"}, {Name: "listen-client-http-urls", Value: "https://10.0.0.1:2"}}},
			endpoint: "https://10.0.0.1:2",
		},
		"TLS for peers alone": {
			command:  distro.Command{Flags: settings{{Name: "listen-client-urls", Value: "http://10.0.0.1:1"}, {Name: "listen-peer-urls", Value: "https://10.0.0.1:2"}}},
			endpoint: "https://10.0.0.1:2",
		},
		"a file overrides the rest": {
			command:  distro.Command{Environment: settings{{Name: "ETCD_CONFIG_FILE", Value: "/etc/etcd.yml"}, {Name: "ETCD_TRUSTED_CA_FILE", Value: "/ignored"}}},
			endpoint: "https://10.0.0.1:2579", caFiles: []string{"/ssl/peer-ca.pem"},
		},
		"a file is missing":   {command: distro.Command{Flags: settings{{Name: "config-file", Value: "/absent"}}}, inDoubt: true},
		"a value is computed": {command: distro.Command{Flags: settings{{Name: "trusted-ca-file", Computed: true}}}, inDoubt: true},
	} {
		got := etcd.ReadConfig(disk, test.command)
		if got.Endpoint() != test.endpoint || !slices.Equal(got.CAFiles, test.caFiles) || (got.Doubt != "") != test.inDoubt {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func FuzzReadConfig(f *testing.F) {
	f.Add(configFile)
	f.Add("listen-client-urls: https://user:secret@0.0.0.0:1/path,unix://x,https://[::1]:2")
	f.Fuzz(func(t *testing.T, text string) {
		disk := distro.Disk{FS: fstest.MapFS{"etcd.yml": {Data: []byte(text)}}}
		config := etcd.ReadConfig(disk, distro.Command{Flags: []distro.Setting{{Name: "config-file", Value: "/etcd.yml"}}})
		for _, url := range slices.Concat(config.ClientURLs, config.PeerURLs) {
			if err := etcd.ValidateEndpoint(url); err != nil {
				t.Errorf("%q: %v", url, err)
			}
		}
	})
}
