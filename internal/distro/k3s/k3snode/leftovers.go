package k3snode

import (
	"errors"
	"path"
	"regexp"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/image"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
)

// Leftovers implements node.Driver.
func (d Driver) Leftovers(disk distro.Disk, finder *service.Finder) image.Signs {
	signs := image.Signs{
		DataDirs: []string{k3s.NewLayout(d.Distribution, "").DataDir},
		DataDirMarkers: []string{
			"server/tls/server-ca.key", "server/cred/passwd", "server/db/state.db", "server/db/etcd", "server/node-token",
			"agent/client-kubelet.key",
		},
		Datastores: []string{"server/db"},
		Programs:   []*regexp.Regexp{regexp.MustCompile(`^(data|agent/(containerd|images)|server/static)/`)},
		Paths:      []image.Sign{image.Pattern("node password", `/etc/rancher/node/password$`)},
		DataPaths: []image.Sign{
			image.Pattern("token", `^server/(node-|agent-)?token$`),
			image.Pattern("tokens", `^server/cred/passwd$`),
			image.Pattern("node password", `^server/cred/node-passwd$|^agent/node-password\.txt$`),
			image.Pattern("encryption key", `^server/cred/(ipsec\.psk|encryption-config\.json)$`),
			// An agent that has this counts as joined.
			image.Pattern("node certificate", `^agent/client-kubelet\.crt$`),
		},
		Places: []*regexp.Regexp{
			regexp.MustCompile(`^/(etc/rancher|var/lib/rancher/k3os)/|^/k3os/system/config\.yaml$`),
			regexp.MustCompile(`/((server|client|request-header|peer)-ca|service\.current)\.key$`),
		},
		// These find an item of k3os's k3s_args, whose value may be on the next line. See
		// "Sample config.yaml" in rancher/k3os, README.md.
		Content: []image.Sign{
			image.PasswordIn(`(?m)^[^#\n]*--datastore-endpoint["']?(\s*\n)?.*`),
			image.Pattern("S3 credential", `(?m)^[^#\n]*--etcd-s3-(secret-key|session-token)["'=,\s-]+[\w+/]`),
		},
		Unmistakable: []image.Sign{image.Pattern("token", `K10[0-9a-f]{64}::[\w.-]+`)},
	}
	for _, command := range finder.Everything(k3s.Spec(d.Distribution)) {
		config, err := k3s.LoadConfig(disk, d.Distribution, command, "")
		if _, isUnknown := errors.AsType[distro.UnknownFlagsError](err); err != nil && !isUnknown {
			configDir := path.Dir(k3s.NewLayout(d.Distribution, "").ConfigFile)
			signs.Findings = append(signs.Findings, image.Finding{Path: configDir, What: "not checked: " + err.Error()})
			continue
		}
		signs.DataDirs = append(signs.DataDirs, config.DataDir)
		signs.Findings = append(signs.Findings, secretsIn(disk, config)...)
		signs.Findings = append(signs.Findings, image.Unfollowed(command)...)
	}
	return signs
}

// secretsIn names the files that give the service a secret, wherever they are.
func secretsIn(disk distro.Disk, config k3s.Config) []image.Finding {
	var findings []image.Finding
	for _, flag := range k3s.SecretFlags {
		what := flag.What + ", set as " + flag.Name
		if flag.IsAddress {
			what = flag.What
		}
		for _, setting := range config.SetElsewhere(flag.Name) {
			if flag.IsSecret(setting.Value) {
				findings = append(findings, image.Finding{Path: setting.File, What: what})
			}
		}
		for _, setting := range config.SetElsewhere(flag.Name + "-file") {
			file := config.Command.Path(setting.Value)
			info, err := disk.Stat(file)
			if err == nil && info.Mode().IsRegular() && info.Size() > 0 {
				findings = append(findings, image.Finding{Path: file, What: flag.What})
			}
		}
	}
	return findings
}
