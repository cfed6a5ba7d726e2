package main

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func TestEveryKindOfNodeNamesACANearItsEnd(t *testing.T) {
	nodes := map[string]func(ca pkitest.CA) map[string]string{
		"an etcd host": func(ca pkitest.CA) map[string]string {
			return map[string]string{sslDir + "ca.pem": pkitest.Bundle(ca), sslDir + "ca-key.pem": pkitest.PKCS8(ca.Key)}
		},
		"an etcd client": func(ca pkitest.CA) map[string]string {
			return map[string]string{sslDir + "ca.pem": pkitest.Bundle(ca)}
		},
		"an etcd client whose CA is an intermediate": func(ca pkitest.CA) map[string]string {
			intermediate := ca.Sub("etcd-ca", func(c *x509.Certificate) { c.NotBefore = ca.Cert.NotBefore })
			return map[string]string{sslDir + "ca.pem": pkitest.Bundle(intermediate, ca)}
		},
		"a k0s worker": func(ca pkitest.CA) map[string]string {
			return map[string]string{k0sDir + "kubelet.conf": pkitest.Must(k0s.Token{}.Kubeconfig(nowhere(t), pkitest.Bundle(ca))).Reveal()}
		},
	}
	for name, files := range nodes {
		for _, test := range []struct {
			left  time.Duration
			code  int
			named bool
		}{
			{left: 2 * pki.Year},
			{left: 200 * pki.Day, named: true},
			{left: 2 * time.Minute, named: true, code: exitFailure},
			{left: -time.Minute, named: true, code: exitFailure},
		} {
			t.Run(name+" with "+test.left.String(), func(t *testing.T) {
				root := t.TempDir()
				write(t, root, files(pkitest.Root("ca", func(c *x509.Certificate) {
					c.NotBefore = time.Now().Add(-9 * pki.Year)
					c.NotAfter = time.Now().Add(test.left)
				})))
				s := emptySite(t)
				s.env = map[string]string{}
				output := s.want(test.code, "status --root "+root)
				if strings.Contains(output, "rotate the CAs before then") != test.named {
					t.Error(output)
				}
			})
		}
	}
}
