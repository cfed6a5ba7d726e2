// Package ostrust keeps an etcd cluster's roots in the operating system's trust store.
package ostrust

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// family is how a kind of system takes a CA.
type family struct {
	dir, extension string
	command        []string
}

var (
	debian  = family{"/usr/local/share/ca-certificates", ".crt", []string{"update-ca-certificates"}}
	redHat  = family{"/etc/pki/ca-trust/source/anchors", ".crt", []string{"update-ca-trust", "extract"}}
	flatcar = family{"/etc/ssl/certs", ".pem", []string{"update-ca-certificates"}}
	suse    = family{"/etc/pki/trust/anchors", ".pem", []string{"update-ca-certificates"}}

	// families goes by the words of ID and ID_LIKE in os-release. Fedora CoreOS calls itself fedora.
	families = map[string]family{
		"debian": debian, "ubuntu": debian,
		"rhel": redHat, "fedora": redHat, "centos": redHat, "amzn": redHat,
		"coreos": flatcar, "flatcar": flatcar,
		"suse": suse, "opensuse": suse, "sles": suse,
	}
)

func detect(h host.Host) (family, error) {
	text, err := h.ReadIfPresent("/etc/os-release")
	if text == "" && err == nil {
		text, err = h.ReadIfPresent("/usr/lib/os-release")
	}
	if err != nil {
		return family{}, err
	}
	values := map[string]string{}
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[name] = strings.Trim(value, `"'`)
	}
	for id := range strings.FieldsSeq(values["ID"] + " " + values["ID_LIKE"]) {
		if found, ok := families[id]; ok {
			return found, nil
		}
	}
	return family{}, fmt.Errorf("--trust-os knows Debian, Red Hat, Amazon Linux, CoreOS, Flatcar, SUSE and their kin, but %s says %.40q; leave the flag out, and add ca.pem by this system's own means",
		h.Path("/etc/os-release"), values["ID"])
}

// anchor names the nth root's file. Debian takes one certificate per file.
func (f family) anchor(n int) string {
	if n == 0 {
		return path.Join(f.dir, "etcd-ca"+f.extension)
	}
	return path.Join(f.dir, fmt.Sprintf("etcd-ca-%d%s", n+1, f.extension))
}

// commandOn returns nil for a command that cannot be kept below the host's root.
func (f family) commandOn(h host.Host) []string {
	switch {
	case h.Path("/") == string(filepath.Separator):
		return f.command
	case f.dir != debian.dir:
		return nil
	}
	command := slices.Clone(f.command)
	for _, option := range [][2]string{
		{"--certsconf", "/etc/ca-certificates.conf"}, {"--certsdir", "/usr/share/ca-certificates"}, {"--localcertsdir", f.dir},
		// A root's own hooks would act on this machine, so it is given none.
		{"--etccertsdir", debianCerts}, {"--hooksdir", stampPath},
	} {
		absolute, _ := filepath.Abs(h.Path(option[1])) // it fails only without a working directory
		command = append(command, option[0], absolute)
	}
	return command
}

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
	roots := slices.DeleteFunc(slices.Clone(bundle), func(cert *x509.Certificate) bool { return !pki.SelfIssued(cert) })
	if len(roots) == 0 {
		roots = bundle
	}
	var files []host.File
	for n, root := range roots {
		files = append(files, host.File{Path: system.anchor(n), Content: pki.NewSecret(pki.EncodeCertificates(root)), Mode: 0o644, DirMode: 0o755})
		change.stamp += fmt.Sprintf("%s %s\n", pki.Fingerprint(root), h.Path(system.anchor(n)))
	}
	for n := len(roots); h.Exists(system.anchor(n)); n++ {
		change.Remove = slices.Insert(change.Remove, 0, system.anchor(n))
	}
	if change.Write, err = h.Changed(files); err != nil {
		return change, err
	}
	stamp, err := h.ReadIfPresent(stampPath)
	if len(change.Write)+len(change.Remove) > 0 || stamp != change.stamp {
		if change.Command = system.commandOn(h); change.Command == nil {
			change.Skipped = system.command
		}
	}
	return change, err
}

// Needed reports whether Apply would do anything.
func (c Change) Needed() bool { return c.Command != nil || c.Skipped != nil }

// Apply makes the change. If the update fails, the next Plan asks for it again.
func (c Change) Apply(ctx context.Context) error {
	if !c.Needed() {
		return nil
	}
	if err := c.host.Write(append([]host.File{stampFile("unfinished\n")}, c.Write...)); err != nil {
		return err
	}
	for _, name := range c.Remove {
		if err := os.Remove(c.host.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := c.update(ctx); err != nil {
		return err
	}
	if c.stamp == "" {
		return os.Remove(c.host.Path(stampPath))
	}
	return c.host.Write([]host.File{stampFile(c.stamp)})
}

func stampFile(text string) host.File {
	return host.File{Path: stampPath, Content: pki.NewSecret(text), Mode: 0o644, DirMode: 0o755}
}

func (c Change) update(ctx context.Context) error {
	if c.Command == nil {
		return nil
	}
	if err := os.MkdirAll(c.host.Path(debianCerts), 0o755); err != nil { //nolint:gosec // it holds public certificates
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
