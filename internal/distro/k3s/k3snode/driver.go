// Package k3snode is the node program's Driver for k3s, and for RKE2 and k3os,
// which run the same code.
//
// k3s keeps the CAs, the service key and the passwords in its datastore, and
// compares a server's files with that copy at each start. So a change goes to the
// datastore first, by the calls that k3s's own commands make and never by force
// (submit.go). Those calls also save the submitting server's files, so a server
// submits only while its files match the datastore.
//
// A node may start at any moment of that. A new one asks the servers what they
// use (join*.go). One that has run works out which password the datastore has
// (start.go, passwd.go), and keeps its cached listener certificate from replacing
// a newer one on every server (listener.go).
package k3snode

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
)

// Driver implements node.Driver for one of the three distributions.
type Driver struct{ Distribution identity.Distribution }

var (
	_ node.OfflinePlanner = Driver{}
	_ node.Founder        = Driver{}
	_ node.ExportChecker  = Driver{}
)

// DataDirs also takes the server directory, or its tls directory, for the data directory.
func (d Driver) DataDirs(h host.Host, finder *service.Finder, given string) ([]string, error) {
	switch {
	case path.Base(given) == "server":
		return []string{given, path.Dir(given)}, nil
	case strings.HasSuffix(given, "/server/tls"):
		return []string{given, path.Dir(path.Dir(given))}, nil
	case given != "":
		return []string{given}, nil
	}
	return node.ConfiguredDirs(finder.Find(k3s.Spec(d.Distribution)), func(command distro.Command) (string, error) {
		config, err := k3s.LoadConfig(h.Disk, d.Distribution, command, "")
		return config.DataDir, err
	})
}

// Identify tells RKE2 and k3os from k3s, whose layout they share.
func (d Driver) Identify(h host.Host, dir string) (identity.Distribution, bool) {
	layout := k3s.NewLayout(d.Distribution, dir)
	if !h.Exists(layout.TLS("")) && !layout.AgentHasJoined(h.Disk) {
		return "", false
	}
	passwd, _ := h.Read(layout.Server(supervisor.Passwd)) // only a hint
	looksLikeRKE2 := path.Base(dir) == "rke2" || strings.Contains(passwd, ",rke2:") || h.Exists(layout.Agent("client-rke2-controller.crt"))
	switch {
	case d.Distribution != identity.K3s:
		return d.Distribution, true
	case looksLikeRKE2:
		return identity.RKE2, true
	case h.Exists("/k3os/system"):
		return identity.K3os, true
	}
	return identity.K3s, true
}

// Open takes the node's role from its service if install has recorded none.
func (Driver) Open(sync node.Sync) (loop.Node, error) {
	machine, err := Open(sync.Host, sync.Finder, sync.Profile, sync.Hostname)
	if err != nil {
		return nil, err
	}
	profile := machine.profile
	source, err := sync.Poller(profile.Role)
	if err != nil {
		return nil, err
	}
	finder := sync.Finder.EachObservation()
	return &syncer.Syncer{
		Settings: sync.Settings,
		Host:     sync.Host,
		Source:   source,
		Reporter: sync.Reporter(source),
		Sweeper:  sync.Sweeper,
		Open:     func() (syncer.Machine, error) { return Open(sync.Host, finder(), profile, sync.Hostname) },
	}, nil
}

// CheckExport refuses the server directory of a server that has run.
func (d Driver) CheckExport(dir string) error {
	dataDir := host.New(filepath.Dir(dir))
	if filepath.Base(dir) == "server" && k3s.NewLayout(d.Distribution, "/").ServerHasRun(dataDir.Disk) {
		return fmt.Errorf("%s belongs to a server that has run, and replacing its files would stop it; export to an empty directory", dir)
	}
	return nil
}
