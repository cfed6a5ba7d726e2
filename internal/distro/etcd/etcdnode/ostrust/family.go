package ostrust

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
)

// family is how a kind of system takes a CA.
type family struct {
	dir, extension string
	command        []string
}

// The files are Kubespray's, so that those which it wrote are kept current.
// See kubernetes-sigs/kubespray, roles/etcd/tasks/upd_ca_trust.yml.
var (
	debian  = family{dir: "/usr/local/share/ca-certificates", extension: ".crt", command: []string{"update-ca-certificates"}}
	redHat  = family{dir: "/etc/pki/ca-trust/source/anchors", extension: ".crt", command: []string{"update-ca-trust", "extract"}}
	flatcar = family{dir: "/etc/ssl/certs", extension: ".pem", command: []string{"update-ca-certificates"}}
	suse    = family{dir: "/etc/pki/trust/anchors", extension: ".pem", command: []string{"update-ca-certificates"}}
)

// families goes by the words of ID and ID_LIKE in os-release. Fedora CoreOS calls itself fedora.
var families = map[string]family{
	"debian": debian, "ubuntu": debian,
	"rhel": redHat, "fedora": redHat, "centos": redHat, "amzn": redHat,
	"coreos": flatcar, "flatcar": flatcar,
	"suse": suse, "opensuse": suse, "sles": suse,
}

func detect(h host.Host) (family, error) {
	release, err := readOSRelease(h)
	if err != nil {
		return family{}, err
	}
	for id := range strings.FieldsSeq(release["ID"] + " " + release["ID_LIKE"]) {
		if found, ok := families[id]; ok {
			return found, nil
		}
	}
	return family{}, fmt.Errorf("--trust-os knows Debian, Red Hat, Amazon Linux, CoreOS, Flatcar, SUSE and their kin, but %s says %.40q; "+
		"leave the flag out, and add ca.pem by this system's own means",
		h.Path("/etc/os-release"), release["ID"])
}

func readOSRelease(h host.Host) (map[string]string, error) {
	text, err := h.ReadIfPresent("/etc/os-release")
	if text == "" && err == nil {
		text, err = h.ReadIfPresent("/usr/lib/os-release")
	}
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[name] = strings.Trim(value, `"'`)
	}
	return values, nil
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
	if isThisMachine := h.Path("/") == string(filepath.Separator); isThisMachine {
		return f.command
	}
	if f.dir != debian.dir {
		return nil
	}
	command := slices.Clone(f.command)
	for _, option := range []struct{ flag, path string }{
		{flag: "--certsconf", path: "/etc/ca-certificates.conf"},
		{flag: "--certsdir", path: "/usr/share/ca-certificates"},
		{flag: "--localcertsdir", path: f.dir},
		{flag: "--etccertsdir", path: debianCerts},
		// A root's own hooks would act on this machine, so this names no directory.
		{flag: "--hooksdir", path: stampPath},
	} {
		belowRoot, err := h.Resolve(option.path)
		if err != nil {
			return nil
		}
		command = append(command, option.flag, belowRoot)
	}
	return command
}
