package install

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/fetch"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
)

// Export writes the whole current tls tree to dir/tls and returns its files.
// All are written anew: rotate-ca stores their modification times, and a server
// whose own files are newer than those does not start again.
func Export(ctx context.Context, from fetch.Fetcher, dir string, dryRun bool) ([]host.File, error) {
	material, err := from.Await(ctx, identity.KindCA)
	if err != nil {
		return nil, err
	}
	d, tree := material.CA.Distribution, distro.CAFiles(material.CA)
	if d != identity.Etcd {
		if material, err = from.Await(ctx, identity.KindServiceKeys); err != nil {
			return nil, err
		}
		keys, err := distro.ServiceKeyFiles(d, material.ServiceKeys)
		if err != nil {
			return nil, err
		}
		tree = append(tree, keys...)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if filepath.Base(dir) == "server" && k3s.NewLayout(d, "/").ServerHasRun(host.New(filepath.Dir(dir)).Disk) {
		return nil, fmt.Errorf("%s belongs to a server that has run, and replacing its files would stop it; export to an empty directory", dir)
	}
	out, files := host.New(dir), host.Place("/tls", tree, time.Time{})
	if _, err := out.Changed(files); err != nil || dryRun {
		return files, err
	}
	return files, out.Write(files)
}
