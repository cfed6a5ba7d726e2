// Package config works out what a k3s command was told, from its name,
// arguments, environment and configuration files.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/machine"
)

const day = 24 * time.Hour

// A Program is the binary being run, with the stand-in's own settings.
type Program struct {
	Name    string // "k3s" or "rke2"
	Version string
	Release
	Root        machine.Root
	Validity    kube.Validity
	Window      time.Duration
	NodeGrace   time.Duration
	NodeSweep   time.Duration
	EarlyListen bool
	getenv      func(string) string
}

// Identify returns the name and version of the program at a path. Unlike
// [NewProgram] it needs no root directory.
func Identify(path string, getenv func(string) string) (name, version string) {
	name, build := "k3s", "+k3s1"
	if filepath.Base(path) == "rke2" {
		name, build = "rke2", "+rke2r1"
	}
	return name, cmp.Or(getenv("STANDIN_VERSION"), DefaultVersion+build)
}

// NewProgram reads the STANDIN_* variables.
func NewProgram(path string, getenv func(string) string) (Program, error) {
	p := Program{getenv: getenv, EarlyListen: getenv("STANDIN_EARLY_LISTEN") == "true"}
	p.Name, p.Version = Identify(path, getenv)
	var rootErr, versionErr error
	p.Root, rootErr = machine.NewRoot(getenv("STANDIN_ROOT"))
	p.Release, versionErr = ParseRelease(p.Version)
	errs := []error{rootErr, versionErr}
	duration := func(name string, fallback time.Duration) time.Duration {
		d, err := time.ParseDuration(cmp.Or(getenv(name), fallback.String()))
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
		return d
	}
	lifetime := kube.Year
	if days, err := strconv.Atoi(getenv("CATTLE_NEW_SIGNED_CERT_EXPIRATION_DAYS")); err == nil {
		lifetime = time.Duration(days) * day
	}
	p.Validity.Lifetime = duration("STANDIN_LEAF_LIFETIME", lifetime)
	window := p.RenewalWindow()
	if p.Validity.Lifetime != lifetime {
		window = p.Validity.Lifetime / 365 * time.Duration(window.Hours()/24)
	}
	p.Window = duration("STANDIN_RENEWAL_WINDOW", window)
	if p.HasAutumnFixes() {
		p.Validity.Backdate = min(time.Hour, p.Validity.Lifetime/24)
	}
	p.NodeGrace = duration("STANDIN_NODE_GRACE", 50*time.Second)
	p.NodeSweep = duration("STANDIN_NODE_SWEEP", 2*time.Second)
	return p, errors.Join(errs...)
}

// Env returns one of the program's own variables: "TOKEN" is K3S_TOKEN.
func (p Program) Env(name string) string { return p.getenv(strings.ToUpper(p.Name) + "_" + name) }

// IsRKE2 reports whether the program acts as RKE2.
func (p Program) IsRKE2() bool { return p.Name == "rke2" }

// Route returns the path of a supervisor endpoint.
func (p Program) Route(name string) string { return "/v1-" + p.Name + "/" + name }

// DataDir returns the data directory, given the value of --data-dir.
func (p Program) DataDir(flag string) string {
	return p.Root.Path(cmp.Or(flag, p.Env("DATA_DIR"), "/var/lib/rancher/"+p.Name))
}

// Etc returns a path in the program's configuration directory.
func (p Program) Etc(name string) string {
	return p.Root.Path(filepath.Join("/etc/rancher", p.Name, name))
}

// DefaultSupervisorPort is where the supervisor listens unless told otherwise.
func (p Program) DefaultSupervisorPort() int {
	if p.IsRKE2() {
		return 9345
	}
	return 6443
}
