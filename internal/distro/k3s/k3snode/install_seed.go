package k3snode

import (
	"fmt"
	"path"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// seedFiles returns the shared files to write before a server's first start: all
// of them, or none on a server that has run.
func (i installer) seedFiles(layout k3s.Layout, stored records.Records) ([]host.File, error) {
	spec := k3s.Spec(layout.Distribution)
	keys, err := spec.KeyFiles(stored.ServiceKeys)
	if err != nil {
		return nil, err
	}
	files := host.Place(layout.TLS(""), append(spec.RenderCAs(stored.CA), keys...), node.SeedTime)
	if !layout.ServerHasRun(i.Host.Disk) {
		return files, nil
	}
	if err := i.checkSameCluster(layout.CA(identity.PurposeServer), stored.Trust); err != nil {
		return nil, err
	}
	if differing := i.differingFromDisk(files); len(differing) > 0 {
		i.Log.Warn("this server has run, so its bootstrap files are left alone although they differ from the store; `k3spki sync` rolls a rotation out to the cluster",
			"files", differing)
	}
	return nil, nil
}

func (i installer) differingFromDisk(files []host.File) []string {
	var differing []string
	for _, file := range files {
		name := path.Base(file.Path)
		if name == k3s.ServingKubeletKey || name == k3s.ClientKubeletKey {
			continue // each server may have kubelet keys of its own
		}
		if text, _ := i.Host.Read(file.Path); text != file.Content.Reveal() {
			differing = append(differing, file.Path)
		}
	}
	return differing
}

// checkSameCluster fails if the CA in a file was never one of trust's. A file
// that is missing or unreadable proves nothing.
func (i installer) checkSameCluster(file string, trust *identity.Trust) error {
	text, _ := i.Host.Read(file)
	certs, _ := pki.ParseCertificates(text)
	if len(certs) == 0 || trust.GenerationOf(certs[0]) != 0 {
		return nil
	}
	err := fmt.Errorf("%s has already run here with a CA that cluster %q never had (%q in %s), so nothing was changed: replacing a live CA stops the server and rotates nothing. "+
		"To keep this cluster, store it with `k3spki import`, then rotate with Terraform and `k3spki sync`. If the files are left over from building the image, build it without starting the service",
		trust.Distribution, trust.Cluster, certs[0].Subject, i.Host.Path(file))
	return node.OtherClusterError{CAs: certs, Err: err}
}

// overlaySeeds gives seeds the content that the cluster has. A joining server
// checks its peer against the CA on its own disk. See shouldBootstrapLoad in
// k3s-io/k3s, pkg/cluster/bootstrap.go.
func overlaySeeds(seeds []host.File, layout k3s.Layout, bootstrap supervisor.Files) {
	for n, seed := range seeds {
		name := strings.TrimPrefix(seed.Path, layout.Server("")+"/")
		if content, found := bootstrap[name]; found {
			seeds[n].Content = content
		}
	}
}
