// Package ostrust keeps an etcd cluster's roots in the operating system's trust store.
package ostrust

import (
	"context"
	"crypto/x509"
	"fmt"
	"os/exec"
	"path"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

const (
	debianCerts = "/etc/ssl/certs"
	// stampPath says what the last update that succeeded was run for.
	stampPath = "/var/lib/k3spki/os-trust"
)

// Change is what keeps the trust store from being as it should.
type Change struct {
	Write  []host.File
	Remove []string
	// Command is the update to run, or nil if there is no need or no way.
	Command []string
	// Skipped is the update that cannot be run below a root, if one is needed.
	Skipped []string

	host  host.Host
	stamp string
}

// Plan returns the change after which the system trusts the roots of bundle.
// With no bundle it undoes earlier changes, and otherwise leaves the system alone.
func Plan(h host.Host, bundle []*x509.Certificate) (Change, error) {
	change := Change{host: h}
	if len(bundle) == 0 && !h.Exists(stampPath) {
		return change, nil
	}
	system, err := detect(h)
	if err != nil {
		return change, err
	}
	roots := rootsOf(bundle)
	var files []host.File
	for n, root := range roots {
		files = append(files, publicFile(system.anchor(n), pki.EncodeCertificates(root)))
		change.stamp += fmt.Sprintf("%s %s\n", pki.Fingerprint(root), h.Path(system.anchor(n)))
	}
	for n := len(roots); h.Exists(system.anchor(n)); n++ {
		change.Remove = append(change.Remove, system.anchor(n))
	}
	// The last goes first, so that a run that is cut short leaves no gap for the next to stop at.
	slices.Reverse(change.Remove)
	change.Write, err = h.Changed(files)
	if err != nil {
		return change, err
	}
	lastStamp, err := h.ReadIfPresent(stampPath)
	if err != nil {
		return change, err
	}
	filesChange := len(change.Write) > 0 || len(change.Remove) > 0
	if !filesChange && lastStamp == change.stamp {
		return change, nil
	}
	change.Command = system.commandOn(h)
	if change.Command == nil {
		change.Skipped = system.command
	}
	return change, nil
}

// rootsOf returns the whole bundle if it has no root, as its CA is then an intermediate.
func rootsOf(bundle []*x509.Certificate) []*x509.Certificate {
	var roots []*x509.Certificate
	for _, cert := range bundle {
		if pki.SelfIssued(cert) {
			roots = append(roots, cert)
		}
	}
	if len(roots) == 0 {
		return bundle
	}
	return roots
}

// Needed reports whether Apply would do anything.
func (c Change) Needed() bool { return c.Command != nil || c.Skipped != nil }

// Apply makes the change. If the update fails, the next Plan asks for it again.
func (c Change) Apply(ctx context.Context) error {
	if !c.Needed() {
		return nil
	}
	files := append([]host.File{publicFile(stampPath, "unfinished\n")}, c.Write...)
	if err := c.host.Write(files); err != nil {
		return err
	}
	for _, name := range c.Remove {
		if err := c.host.Remove(name); err != nil {
			return err
		}
	}
	if err := c.update(ctx); err != nil {
		return err
	}
	if c.stamp == "" {
		return c.host.Remove(stampPath)
	}
	return c.host.Write([]host.File{publicFile(stampPath, c.stamp)})
}

func publicFile(name, text string) host.File {
	return host.File{Path: name, Content: pki.NewSecret(text), Mode: 0o644, DirMode: 0o755}
}

func (c Change) update(ctx context.Context) error {
	if c.Command == nil {
		return nil
	}
	if err := c.host.MkdirAll(debianCerts, 0o755); err != nil {
		return err
	}
	program, err := exec.LookPath(c.Command[0])
	if err != nil {
		program = path.Join("/usr/sbin", c.Command[0]) // which cron's PATH and a user's lack
	}
	output, err := exec.CommandContext(ctx, program, c.Command[1:]...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("updating the system's trust store with %s: %w: %.500s; install the ca-certificates package if it is missing, and run this again", c.Command[0], err, output)
	}
	return nil
}
