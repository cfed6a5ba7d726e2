package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/machine"
)

// KubeletPort is the last port that a node opens when it starts.
const KubeletPort = 10250

// Finalizer holds a deleted Node until a server has cleaned up after it.
const Finalizer = "wrangler.cattle.io/node"

// Kubelet registers the Node, calls registered if it is not nil, and then
// serves the kubelet's port and sends heartbeats until ctx ends. It keeps the
// certificates that it read at start, and does not register a deleted Node again.
func (a Agent) Kubelet(ctx context.Context, registered func() error) error {
	api, err := kube.ReadKubeconfig(a.AgentPath("kubelet.kubeconfig"))
	if err != nil {
		return err
	}
	err = rig.Poll(ctx, machine.Logged("Registering the node", func() error {
		if err := a.register(ctx, api); err != nil {
			return err
		}
		if err := a.heartbeat(ctx, api); err != nil || registered == nil {
			return err
		}
		return registered()
	}))
	if err != nil {
		return err
	}
	stop, err := a.serve()
	if err != nil {
		return err
	}
	defer stop()
	log.Printf("%s is up and running", a.Name)
	if err := machine.NotifyReady(); err != nil {
		return err
	}
	machine.Every(ctx, a.NodeGrace/5, "Updating the node's status", func(ctx context.Context) error { return a.heartbeat(ctx, api) })
	return nil
}

func (a Agent) register(ctx context.Context, api kube.Client) error {
	labels := kube.Object{"kubernetes.io/hostname": a.NodeName, "kubernetes.io/os": "linux", "node.kubernetes.io/instance-type": a.Name}
	for _, label := range a.Labels {
		key, value, _ := strings.Cut(label, "=")
		labels[key] = value
	}
	metadata := kube.Object{"name": a.NodeName, "labels": labels, "finalizers": []string{Finalizer}}
	return api.Create(ctx, kube.NodesPath, kube.Object{"metadata": metadata})
}

func (a Agent) heartbeat(ctx context.Context, api kube.Client) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := api.RenewLease(ctx, a.NodeName, 40); err != nil {
		return err
	}
	if node, err := api.Node(ctx, a.NodeName); err != nil || node.Ready() {
		return err
	}
	status := ReadyStatus("True", "KubeletReady")
	status["addresses"] = []kube.Object{{"type": "InternalIP", "address": a.NodeIP}, {"type": "Hostname", "address": a.NodeName}}
	status["daemonEndpoints"] = kube.Object{"kubeletEndpoint": kube.Object{"Port": KubeletPort}}
	status["nodeInfo"] = kube.Object{"kubeletVersion": a.Version}
	return api.Do(ctx, http.MethodPatch, kube.NodesPath+"/"+a.NodeName+"/status", kube.Object{"status": status}, nil)
}

// ReadyStatus returns a Node status whose Ready condition changes now.
func ReadyStatus(status, reason string) kube.Object {
	now := time.Now().UTC().Format(time.RFC3339)
	return kube.Object{"conditions": []kube.Object{
		{"type": "Ready", "status": status, "reason": reason, "lastHeartbeatTime": now, "lastTransitionTime": now},
	}}
}

// serve answers "ok" to any client that the client CA vouches for.
func (a Agent) serve() (stop func(), err error) {
	pair, err := kube.ReadPair(a.AgentPath("serving-kubelet"))
	if err != nil {
		return nil, err
	}
	cert, err := pair.TLS()
	if err != nil {
		return nil, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{*cert}, ClientAuth: tls.RequestClientCert}
	return machine.Serve(a.ListenAddress(KubeletPort), config, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if VerifiedClient(r, a.AgentPath("client-ca.crt")) == nil {
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
			return
		}
		_, _ = io.WriteString(w, "ok")
	}))
}

// VerifiedClient returns a request's client certificate if it is valid now
// under a CA file, in which every certificate is an anchor. Otherwise nil.
func VerifiedClient(r *http.Request, caFile string) *x509.Certificate {
	sent := r.TLS.PeerCertificates
	if len(sent) == 0 {
		return nil
	}
	bundle, _ := os.ReadFile(caFile)
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: kube.ForClient}
	options.Roots.AppendCertsFromPEM(bundle)
	for _, cert := range sent[1:] {
		options.Intermediates.AddCert(cert)
	}
	if _, err := sent[0].Verify(options); err != nil {
		return nil
	}
	return sent[0]
}
