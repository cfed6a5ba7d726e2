// Package state keeps a node's own files in /var/lib/k3spki: the profile, which
// says what install was told and what it saw, and the journal, which says what
// sync was doing.
package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/versioned"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// The files are in /var because k3os keeps that across reboots, but not /etc.
// An etcd role has files of its own, as a k3s server may be an etcd client too.
const (
	Dir             = "/var/lib/k3spki"
	ProfilePath     = Dir + "/node.json"
	JournalPath     = Dir + "/sync.json"
	EtcdProfilePath = Dir + "/etcd.json"
	EtcdJournalPath = Dir + "/etcd-sync.json"
	// ReporterPath and EtcdReporterPath have notes on writing the cluster's report. They may be lost.
	ReporterPath     = Dir + "/report.json"
	EtcdReporterPath = Dir + "/etcd-report.json"
	// LockPath is locked by sync for the length of each step.
	LockPath = Dir + "/sync.lock"
)

// CheckFormats fails with versioned.ErrNewer if a later release wrote a file of
// one of the roles. It passes over any other fault.
func CheckFormats(h host.Host, roles ...identity.Role) error {
	for _, role := range roles {
		for _, name := range []string{ProfileOf(role), JournalOf(role)} {
			if err := Read(h, name, &struct{}{}); errors.Is(err, versioned.ErrNewer) {
				return err
			}
		}
	}
	return nil
}

// ProfileOf returns where a role's profile is kept.
func ProfileOf(role identity.Role) string {
	if role.OfEtcd() {
		return EtcdProfilePath
	}
	return ProfilePath
}

// JournalOf returns where a role's journal is kept.
func JournalOf(role identity.Role) string {
	if role.OfEtcd() {
		return EtcdJournalPath
	}
	return JournalPath
}

// ErrDamaged marks a file that does not hold what it should.
var ErrDamaged = errors.New("is damaged")

// damagedError is a file that cannot be decoded. Its cause can quote the content.
type damagedError struct {
	path  string
	cause error
}

func (e damagedError) Error() string { return e.path + " " + ErrDamaged.Error() }
func (damagedError) Unwrap() error   { return ErrDamaged }

// Read decodes one of the files. It leaves into alone if the file is absent.
func Read(h host.Host, name string, into any) error {
	text, err := h.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	err = versioned.Decode(text, into)
	switch {
	case errors.Is(err, versioned.ErrNewer):
		return fmt.Errorf("%s %w; upgrade k3spki on this node", h.Path(name), err)
	case err != nil:
		return damagedError{path: h.Path(name), cause: err}
	}
	return nil
}

// Render returns value as the next content of one of the files. It keeps the
// fields that a later release has put there.
func Render[T any](h host.Host, name string, value T, mode fs.FileMode) (host.File, error) {
	previous, err := h.ReadIfPresent(name)
	if err != nil {
		return host.File{}, err
	}
	data, err := versioned.Encode(value, previous)
	if err != nil {
		return host.File{}, fmt.Errorf("%s %w", h.Path(name), err)
	}
	var text bytes.Buffer
	if err := json.Indent(&text, data, "", "  "); err != nil {
		return host.File{}, err
	}
	return host.File{Path: name, Content: pki.NewSecret(text.String() + "\n"), Mode: mode, DirMode: 0o755}, nil
}
