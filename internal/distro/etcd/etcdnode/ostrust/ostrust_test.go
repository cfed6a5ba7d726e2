package ostrust

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func system(t *testing.T, release string) host.Host {
	h := host.New(t.TempDir())
	pkitest.Must(0, h.Write([]host.File{{Path: "/etc/os-release", Content: pki.NewSecret(release), Mode: 0o644}}))
	return h
}

func TestEachFamilyGetsItsOwnFileAndCommand(t *testing.T) {
	root := pkitest.Root("root")
	bundle := []*x509.Certificate{root.Sub("signer").Cert, root.Cert}
	const rpm = "/etc/pki/ca-trust/source/anchors/etcd-ca.crt update-ca-trust extract"
	for release, want := range map[string]string{
		"ID=\"amzn\"\nID_LIKE=\"fedora\"":                 rpm,
		"\ufeffID=rocky\r\nID_LIKE='rhel centos'\r\n":     rpm,
		"ID=fedora\nVARIANT_ID=coreos":                    rpm,
		"ID=flatcar\nID_LIKE=coreos":                      "/etc/ssl/certs/etcd-ca.pem update-ca-certificates",
		"ID=\"opensuse-leap\"\nID_LIKE=\"suse opensuse\"": "/etc/pki/trust/anchors/etcd-ca.pem update-ca-certificates",
	} {
		h := system(t, release)
		change := pkitest.Must(Plan(h, bundle))
		if len(change.Write) != 1 || change.Command != nil {
			t.Fatalf("%q: only the root is an anchor, and nothing may run outside the scratch root: %+v", release, change)
		}
		if got := change.Write[0].Path + " " + strings.Join(change.Skipped, " "); got != want {
			t.Errorf("%q: got %s, want %s", release, got, want)
		}
		if pkitest.Must(0, change.Apply(t.Context())); pkitest.Must(Plan(h, bundle)).Needed() {
			t.Errorf("%q: a second run has something to do", release)
		}
	}
	_, err := Plan(system(t, "ID=alpine"), bundle)
	pkitest.WantError(t, err, `"alpine"`, "leave the flag out")
}

func TestAFailedUpdateIsRunAgain(t *testing.T) {
	h, bundle, bin := system(t, "ID=ubuntu"), []*x509.Certificate{pkitest.Root("root").Cert}, t.TempDir()
	t.Setenv("PATH", bin)
	standIn := func(script string) {
		pkitest.Must(0, os.WriteFile(filepath.Join(bin, "update-ca-certificates"), []byte("#!/bin/sh\n"+script), 0o700))
	}
	standIn("echo no space; exit 1")
	pkitest.WantError(t, pkitest.Must(Plan(h, bundle)).Apply(t.Context()), "no space", "run this again")
	standIn("")
	again := pkitest.Must(Plan(h, bundle))
	if again.Command == nil || again.Apply(t.Context()) != nil || pkitest.Must(Plan(h, bundle)).Needed() {
		t.Error("the update must be run until it has succeeded once")
	}
}
