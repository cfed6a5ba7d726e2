package etcdnode

import (
	"fmt"
	"io/fs"
	"os"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

const groupMayRead = 0o040

// access gives files their owner and mode. What was not asked for stays as it
// is, so that a service that could read a file still can.
type access struct {
	host host.Host
	// uid and gid are nil unless they were asked for.
	uid, gid *int
}

func (n Node) access() (access, error) {
	a := access{host: n.Host}
	if name := n.Profile.Etcd.Owner; name != "" {
		uid, err := n.Host.UserID(name)
		if err != nil {
			return access{}, fmt.Errorf("--owner: %w", err)
		}
		a.uid = &uid
	}
	if name := n.Profile.Etcd.Group; name != "" {
		gid, err := n.Host.GroupID(name)
		if err != nil {
			return access{}, fmt.Errorf("--group: %w", err)
		}
		a.gid = &gid
	}
	return a, nil
}

func (a access) setsOwner() bool { return a.uid != nil || a.gid != nil }

// public returns a certificate's file. One that exists keeps its readers, unless
// it is given an owner.
func (a access) public(name, text string) host.File {
	mode := fs.FileMode(0o644)
	info, err := a.host.Stat(name)
	if err == nil && !a.setsOwner() {
		mode = info.Mode().Perm()&0o644 | 0o600
	}
	return a.file(name, pki.NewSecret(text), mode)
}

// private returns a key's file. Its group may read it if it was given one, or could before.
func (a access) private(name string, key pki.Secret) host.File {
	info, err := a.host.Stat(name)
	groupCouldRead := err == nil && info.Mode()&groupMayRead != 0
	if a.gid != nil || groupCouldRead {
		return a.file(name, key, 0o640)
	}
	return a.file(name, key, 0o600)
}

func (a access) pair(paths etcd.Paths, p pair) []host.File {
	return []host.File{a.private(paths.Key, p.key), a.public(paths.Certificate, p.text)}
}

func (a access) file(name string, content pki.Secret, mode fs.FileMode) host.File {
	return host.File{Path: name, Content: content, Mode: mode, DirMode: 0o755, Owner: a.owner(name)}
}

// owner lays what was asked for over the file's present owner.
func (a access) owner(name string) *host.Owner {
	present := a.host.OwnerOf(name)
	if !a.setsOwner() {
		return present
	}
	owner := host.Owner{UID: os.Geteuid(), GID: os.Getegid()}
	if present != nil {
		owner = *present
	}
	if a.uid != nil {
		owner.UID = *a.uid
	}
	if a.gid != nil {
		owner.GID = *a.gid
	}
	return &owner
}
