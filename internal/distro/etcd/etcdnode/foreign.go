package etcdnode

import (
	"cmp"
	"os"
	"path"
	"regexp"
	"slices"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/served"
)

// foreignFiles names each setting that has a service use a certificate or a key that is not ours.
func (n Node) foreignFiles(services ...localService) []served.Finding {
	var findings []served.Finding
	for _, service := range services {
		configured := served.Configured{Arguments: service.Files}
		for _, file := range service.Files {
			if n.isOurs(file.Value) {
				configured.OurFiles = append(configured.OurFiles, file.Value)
			}
		}
		for _, finding := range configured.Findings() {
			// In a container or behind a mount, another path may lead to our file.
			if service.mayMovePaths {
				finding.Kind = served.Added
			}
			findings = append(findings, finding)
		}
	}
	return findings
}

// perHostName matches the names that Kubespray gives to a host's pairs.
var perHostName = regexp.MustCompile(`^(member|admin|node)-.+\.pem$`)

// isOurs reports whether a path leads to one of the node's files, which need not be written yet.
func (n Node) isOurs(name string) bool {
	target := n.resolve(name)
	if path.Dir(target) == n.resolve(n.Layout().Dir) && perHostName.MatchString(path.Base(target)) {
		return true
	}
	var ours []string
	for _, pair := range n.Pairs() {
		paths := n.Layout().Paths(pair)
		ours = append(ours, paths.CA, paths.Certificate, paths.Key)
	}
	info, _ := n.Host.Stat(name) // a missing file is the same as no other
	return slices.ContainsFunc(ours, func(file string) bool {
		own, _ := n.Host.Stat(file)
		return n.resolve(file) == target || os.SameFile(info, own)
	})
}

// resolve follows links where it can.
func (n Node) resolve(name string) string {
	target, err := n.Host.Resolve(name)
	if err != nil {
		return name
	}
	// On the machine itself, Resolve leaves links to the kernel, which follows none to a missing file.
	followed, _ := securejoin.SecureJoin("/", target)
	return cmp.Or(followed, target)
}
