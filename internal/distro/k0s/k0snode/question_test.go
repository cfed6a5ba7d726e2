package k0snode

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func TestAWorkerAsksForTheCAThatPodsGet(t *testing.T) {
	var served atomic.Pointer[string]
	api := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ca := served.Load()
		if ca == nil || r.URL.Path != "/api/v1/namespaces/kube-system/configmaps/kube-root-ca.crt" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"data": map[string]string{"ca.crt": *ca}})
	}))
	api.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	api.StartTLS()
	defer api.Close()

	disk := host.New(t.TempDir())
	layout := k0s.Layout{DataDir: k0s.Spec.DataDir}
	worker := pkitest.Must(Open(disk, k0s.Setup{Layout: layout, Role: identity.RoleAgent}, "w1"))
	ask := func() records.Answer { return worker.askForCA(t.Context()) }
	join := func(ca string) {
		kubelet := pkitest.Root("system:node:w1")
		kubeconfig := fmt.Sprintf("clusters: [{cluster: {server: %q, certificate-authority-data: %s}}]", api.URL, base64.StdEncoding.EncodeToString([]byte(ca)))
		pkitest.Must(0, disk.Update(
			host.File{Path: layout.KubeletConfig(), Content: pki.NewSecret(kubeconfig), Mode: 0o600},
			host.File{Path: worker.kubelet.ClientFile(), Content: pki.NewSecret(pkitest.Bundle(kubelet) + pkitest.PKCS8(kubelet.Key)), Mode: 0o600},
		))
	}

	if answer := ask(); answer != (records.Answer{}) {
		t.Errorf("before it has joined: %+v", answer)
	}
	join(pki.EncodeCertificates(api.Certificate()))
	if answer := ask(); answer != (records.Answer{}) {
		t.Errorf("without the right to read: %+v", answer)
	}
	served.Store(new("first"))
	first := ask()
	if !first.InStep || ask() != first {
		t.Errorf("while nothing changes: %+v, then %+v", first, ask())
	}
	served.Store(new("renewed"))
	if renewed := ask(); !renewed.InStep || renewed == first {
		t.Errorf("after a renewal: %+v", renewed)
	}
	join(pkitest.Bundle(pkitest.Root("an earlier key")))
	if answer := ask(); answer.InStep || answer.Digest == "" {
		t.Errorf("after new keys: %+v", answer)
	}
}
