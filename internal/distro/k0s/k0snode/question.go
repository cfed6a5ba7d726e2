package k0snode

import (
	"context"
	"crypto/x509"
	"errors"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
)

// rootCAPath has the ca.crt of the leading controller. See root-ca-file in
// k0sproject/k0s, pkg/component/controller/controllermanager.go. A kubelet may
// read it while its Node runs a pod of kube-system that mounts it, as kube-proxy does.
const rootCAPath = "/api/v1/namespaces/kube-system/configmaps/kube-root-ca.crt"

// askForCA is an idle worker's regular question. A handshake would not do, since a
// CA that is renewed on its key signs the same certificates. The token does not
// matter to a worker that has joined.
func (m Machine) askForCA(ctx context.Context) records.Answer {
	server, access := m.kubeletAccess()
	own := access.Bundle
	api, err := kube.New(m.host, server, access)
	if err != nil {
		return records.Answer{}
	}
	var configMap struct{ Data map[string]string }
	err = api.Get(ctx, rootCAPath, &configMap)
	if _, unverified := errors.AsType[x509.UnknownAuthorityError](err); unverified {
		return records.Answer{Digest: steps.Digest(own, "unverified")}
	}
	served := configMap.Data["ca.crt"]
	if err != nil || served == "" {
		return records.Answer{}
	}
	return records.Answer{Digest: steps.Digest(own, served), InStep: true}
}
