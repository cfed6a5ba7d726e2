package main

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func TestStatusLooksWhereAK0sKubeletLooks(t *testing.T) {
	expired := pkitest.Bundle(pkitest.Root("system:node:w1", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }))
	for name, test := range map[string]struct{ flags, kubeconfig, dir string }{
		"by default":               {dir: "/var/lib/k0s/kubelet/pki"},
		"another root":             {flags: "--kubelet-root-dir=/var/lib/kubelet", dir: "/var/lib/kubelet/pki"},
		"as two words":             {flags: "--debug --kubelet-root-dir /var/lib/kubelet/", dir: "/var/lib/kubelet/pki"},
		"the kubelet's own flag":   {flags: `--kubelet-root-dir=/unused "--kubelet-extra-args=--v=2 --cert-dir=/certs"`, dir: "/certs"},
		"as k0s install writes it": {flags: `--kubelet-extra-args=--v=2\x20--cert-dir=/certs`, dir: "/certs"},
		"its root alone":           {flags: "--kubelet-extra-args=--root-dir=/unused", dir: "/var/lib/k0s/kubelet/pki"},
		"only its kubeconfig tells": {
			kubeconfig: "users: [{user: {client-certificate: /srv/kubelet/pki/kubelet-client-current.pem}}]", dir: "/srv/kubelet/pki",
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			file := test.dir + "/kubelet-client-current.pem"
			write(t, root, map[string]string{
				"etc/systemd/system/k0sworker.service": "[Service]\nExecStart=/usr/local/bin/k0s worker " + test.flags + "\n",
				k0sDir + "kubelet.conf":                test.kubeconfig,
				file:                                   expired,
			})
			s := emptySite(t)
			s.env = nil
			s.want(exitFailure, "status --root "+root, file+" has expired")
		})
	}
}
