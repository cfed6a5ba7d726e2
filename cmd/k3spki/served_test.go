package main

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func (p *puppet) status(code int, flags string, says ...string) string {
	p.site.t.Helper()
	return p.site.want(code, "status --root "+p.root+" "+flags, says...)
}

func (p *puppet) startedAgo(d time.Duration) {
	setTime(filepath.Join(p.dir, "tls/server-ca.nochain.crt"), -d)
}

func TestAnotherSigningKeyIsSeenInAToken(t *testing.T) {
	p := newSite(t, identity.K3s).puppet("")
	p.wantRow(0, "service-keys 1 1 1 1 ")
	if request := p.issued[0]; !strings.Contains(request, `"audiences":["k3spki-key-check"]`) || !strings.Contains(request, `"expirationSeconds":600`) {
		t.Errorf("the token is not short-lived and of our own audience: %s", request)
	}

	p.signer = p.trusted[1]
	p.wantRow(exitFailure, "service-keys 1 1 1 2, other trust")
	p.signer = pkitest.NewKey().Public()
	p.wantRow(exitFailure, "service-keys 1 1 1 other")
	p.status(exitFailure, "", "attention: the API server signs tokens with a key that is not", "--user-managed service-keys")
	p.status(exitFailure, "--user-managed client-ca")
	p.status(0, "--user-managed client-ca,service-keys", "warning: the API server signs", "settled")
	p.sync(exitFailure, restartFails, "--user-managed service-keys")
	p.wantCalls(t, 0, 0)
	p.status(exitUsage, "--user-managed keys", "service-keys")
}

func TestTheJWKSMustHoldTheKeysOnDiskAndNoOther(t *testing.T) {
	p := newSite(t, identity.K3s).puppet("")
	onDisk := p.trusted
	p.trusted = append(p.trusted, pkitest.NewKey().Public())
	p.status(exitFailure, "", "accepts tokens from a key that is not")
	p.trusted = onDisk[:1]
	p.status(exitFailure, "", "JWKS lacks")
	p.trusted = nil // as with an issuer that is no https URL
	p.status(0, "")
}

func TestWhatIsUncheckedIsNotSettled(t *testing.T) {
	p := newSite(t, identity.K3s).puppet("")
	p.noAccount = true
	p.wantRow(exitFailure, "service-keys 1 1 1 unchecked")
	p.status(exitFailure, "", "attention: the key that signs tokens is unchecked", "kube-public/default")
	p.startedAgo(time.Second)
	p.status(exitUnfinished, "", "working: the service has only just started")

	p.noAccount = false
	p.startedAgo(time.Hour)
	p.member.Close()
	p.status(exitFailure, "", "etcd")
}

func TestEachListenerMustServeOurCertificate(t *testing.T) {
	p := newSite(t, identity.K3s).puppet("")
	company := pkitest.Root("Example Corp")
	foreign := tls.Certificate{Certificate: [][]byte{company.Cert.Raw}, PrivateKey: company.Key}

	kubelet := httptest.NewUnstartedServer(nil)
	kubelet.TLS = &tls.Config{Certificates: []tls.Certificate{foreign}}
	kubelet.StartTLS()
	defer kubelet.Close()
	write(t, p.root, map[string]string{
		"etc/rancher/k3s/config.yaml.d/kubelet.yaml":    fmt.Sprintf("kubelet-arg: [port=%d]", kubelet.Listener.Addr().(*net.TCPAddr).Port),
		"var/lib/rancher/k3s/agent/server-ca.crt":       p.serverCA,
		"var/lib/rancher/k3s/agent/serving-kubelet.crt": read(p.dir, "tls/serving-kube-apiserver.crt"),
	})
	p.status(exitFailure, "", "attention: the kubelet at", "Example Corp", "--user-managed kubelet-certificate")
	p.status(0, "--user-managed kubelet-certificate")

	p.change(func() { p.memberPair = p.issue("etcd/server-ca", -1) })
	p.status(exitFailure, "--user-managed kubelet-certificate", "etcd")
}

func TestArgumentsThatReplaceOurFilesAreNamed(t *testing.T) {
	const (
		first  = "etc/rancher/k3s/config.yaml.d/10-a.yaml"
		second = "etc/rancher/k3s/config.yaml.d/20-b.yaml"
		signer = "kube-apiserver-arg: [service-account-signing-key-file=/marker]"
	)
	for name, c := range map[string]struct {
		files map[string]string
		code  int
		says  string
	}{
		"a list":       {map[string]string{first: signer}, exitFailure, "10-a.yaml sets service-account-signing-key-file in kube-apiserver-arg"},
		"added to":     {map[string]string{first: signer, second: "kube-apiserver-arg+: v=2"}, exitFailure, "10-a.yaml sets service-account-signing-key-file"},
		"added":        {map[string]string{first: "etcd-arg: a=b", second: "etcd-arg+: [--peer-cert-file=/marker]"}, exitFailure, "20-b.yaml sets peer-cert-file in etcd-arg"},
		"replaced":     {map[string]string{first: signer, second: "kube-apiserver-arg: v=2"}, 0, ""},
		"the issuer":   {map[string]string{first: "kube-apiserver-arg: [service-account-issuer=https://marker/]"}, 0, ""},
		"our own file": {map[string]string{first: "kube-apiserver-arg: service-account-key-file=/" + serverDir + "tls/service.key"}, 0, ""},
		"beside ours":  {map[string]string{first: "kube-apiserver-arg: oidc-ca-file=/marker"}, 0, "sets oidc-ca-file"},
		"flags": {map[string]string{
			k3sUnit: "[Service]\nExecStart=/usr/local/bin/k3s server --kube-controller-manager-arg cluster-signing-cert-file=/marker --kube-controller-manager-arg=v=2\n",
		}, exitFailure, "--user-managed cluster-signing"},
		"a variable": {map[string]string{
			k3sUnit: "[Service]\nEnvironment=K3S_DATASTORE_CAFILE=/marker\nExecStart=/usr/local/bin/k3s server\n",
		}, 0, "sets datastore-cafile"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, identity.K3s)
			p := s.puppet("")
			write(t, p.root, c.files)
			if out := p.status(c.code, "", c.says); c.says == "" && strings.Contains(out, "warning") {
				t.Errorf("it needs no word:\n%s", out)
			}
			p.status(0, "--user-managed service-keys,etcd-certificates,cluster-signing")
			s.want(0, "import --cluster other --dry-run --root "+p.root, c.says)
		})
	}
}

func TestImportNamesTheArgumentsOfK0s(t *testing.T) {
	root := foreignController(t, true)
	write(t, root, map[string]string{
		"etc/systemd/system/k0scontroller.service": "[Service]\nExecStart=/usr/local/bin/k0s controller \"--kubelet-extra-args=--v=2 --tls-cert-file /marker\"\n",
		"etc/k0s/k0s.yaml": `spec:
  api:
    k0sApiPort: 9444
    extraArgs: {service-account-signing-key-file: /marker, client-ca-file: /var/lib/k0s/pki/ca.crt, v: 2}
  controllerManager:
    rawArgs: [--root-ca-file, /marker]
  storage:
    etcd:
      externalCluster: {caFile: /marker, endpoints: [https://etcd.invalid:2379]}
`})
	emptySite(t).want(0, "import --root "+root,
		"service-account-signing-key-file in spec.api.extraArgs", "root-ca-file in spec.controllerManager.rawArgs",
		"caFile in spec.storage.etcd.externalCluster", "tls-cert-file in --kubelet-extra-args")
}
