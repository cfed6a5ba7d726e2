package founder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// ClaimPath holds a server's claim. While it exists, the datastore on that
// server is not yet the cluster's.
const ClaimPath = "/var/lib/k3spki/claim.json"

// Server is a distribution's server on this machine.
type Server interface {
	// Service is the name of its systemd unit or OpenRC service.
	Service() string
	// TokenFile is the file without which it does not start.
	TokenFile() string
	HasDatastore() bool
	// Made returns its data directory, and the paths there of all that its starts have made.
	Made() (dataDir string, paths []string)
	Listens(context.Context) bool
	// Ready returns nil once its datastore and API are up.
	Ready(context.Context) error
}

// Disk is what the founding keeps on one server.
type Disk struct {
	Host   host.Host
	Server Server
}

// held returns the zero Record if there is no claim.
func (d Disk) held(cluster string) (Record, error) {
	text, err := d.Host.Read(ClaimPath)
	if errors.Is(err, fs.ErrNotExist) {
		return Record{}, nil
	}
	if err != nil {
		return Record{}, err
	}
	record, err := decode(cluster, []byte(text))
	if err != nil {
		return Record{}, fmt.Errorf("%s %w; whether this server's datastore is the cluster's is not known, so replace the machine", d.Host.Path(ClaimPath), err)
	}
	return record, nil
}

func (d Disk) hold(cluster string, record Record) error {
	data, err := record.encode(cluster)
	if err != nil {
		return err
	}
	return d.Host.Write([]host.File{{Path: ClaimPath, Content: pki.NewSecret(string(data) + "\n"), Mode: 0o644, DirMode: 0o755}})
}

func (d Disk) release() error { return d.Host.Remove(ClaimPath) }

// disarm keeps the server from starting until install has run again.
func (d Disk) disarm() error { return d.Host.Remove(d.Server.TokenFile()) }

// setAside moves everything that the server made under a lost claim into a
// directory, which it returns, so that the server joins like a new one. The
// claim goes last, so a run that is cut short is repeated.
func (d Disk) setAside(held Record) (string, error) {
	dataDir, names := d.Server.Made()
	dir := path.Join(dataDir, fmt.Sprintf("abandoned-claim-%d", held.Serial))
	if err := errors.Join(d.disarm(), d.Host.MkdirAll(dir, 0o700)); err != nil {
		return "", err
	}
	for _, name := range names {
		if err := d.Host.Rename(name, path.Join(dir, path.Base(name))); err != nil {
			return "", fmt.Errorf("setting aside the datastore of a lost claim: %w; move it by hand, or replace the machine", err)
		}
	}
	return d.Host.Path(dir), d.release()
}
