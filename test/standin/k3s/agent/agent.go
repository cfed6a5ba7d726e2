// Package agent is the part of k3s that runs on every node: it asks a
// supervisor for certificates at each start, and then acts as a kubelet.
package agent

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/config"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/token"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/machine"
)

// ServerConfig is what a supervisor tells of its configuration.
type ServerConfig struct {
	config.Critical
	HTTPSPort, SupervisorPort int
	IPSECPSK                  string
}

// An Agent is a node's connection to the cluster.
type Agent struct {
	*config.Node
	Token         string // beats the configured one
	SupervisorURL string
	APIURL        string
}

// Run is the "agent" command.
func Run(ctx context.Context, node *config.Node) error {
	if node.JoinURL == "" {
		return errors.New("--server is required")
	}
	if node.Token == "" && !kube.Exists(node.AgentPath("client-kubelet.crt"), node.AgentPath("client-kubelet.key")) {
		return errors.New("--token is required")
	}
	b, err := newBalancer(node)
	if err != nil {
		return err
	}
	a := Agent{node, node.Token, b.supervisorURL, b.apiURL}
	supervisor, err := a.Enrol(ctx)
	if err != nil {
		return err
	}
	if err := b.refresh(ctx, supervisor); err != nil {
		log.Printf("Failed to list the servers: %v", err)
	}
	go machine.Every(ctx, 5*time.Second, "Listing the servers", func(ctx context.Context) error { return b.refresh(ctx, supervisor) })
	return a.Kubelet(ctx, nil)
}

// Enrol gets the node's bundles and certificates, trying for as long as it
// takes. It returns a client of the supervisor with the new kubelet certificate.
func (a Agent) Enrol(ctx context.Context) (kube.Client, error) {
	for {
		supervisor, err := a.enrol(ctx)
		if err == nil {
			return supervisor, nil
		}
		log.Printf("Waiting to retrieve agent configuration; server is not ready: %v", err)
		if !machine.Sleep(ctx, 2*time.Second) {
			return supervisor, err
		}
	}
}

func (a Agent) enrol(ctx context.Context) (kube.Client, error) {
	var t token.Token
	if a.Token != "" {
		var err error
		if t, err = token.Parse(a.Token); err != nil {
			return kube.Client{}, err
		}
	}
	supervisor, err := t.Connect(ctx, a.SupervisorURL, "node")
	if err != nil {
		return supervisor, err
	}
	// A kubelet certificate that still verifies gets in without the right token.
	if pair, err := kube.ReadPair(a.AgentPath("client-kubelet")); err == nil {
		if _, err := pair.TLS(); err == nil {
			supervisor = supervisor.WithCert(pair)
		}
	}
	for _, name := range []string{"server-ca.crt", "client-ca.crt"} {
		var bundle []byte
		if err := supervisor.Get(ctx, a.Route(name), &bundle); err != nil {
			return supervisor, err
		}
		if err := kube.WriteFile(a.AgentPath(name), bundle, 0o600); err != nil {
			return supervisor, err
		}
	}
	password, err := a.nodePassword()
	if err != nil {
		return supervisor, err
	}
	named := supervisor.WithHeader(a.Name+"-Node-Name", a.NodeName).
		WithHeader(a.Name+"-Node-Password", password).WithHeader(a.Name+"-Node-IP", a.NodeIP)
	for _, leaf := range []struct{ base, kubeconfig string }{
		{"serving-kubelet", ""},
		{"client-kubelet", "kubelet"},
		{"client-kube-proxy", "kubeproxy"},
		{"client-" + a.Name + "-controller", a.Name + "controller"},
	} {
		if err := a.fetch(ctx, named, leaf.base); err != nil {
			return supervisor, err
		}
		if leaf.kubeconfig == "" {
			continue
		}
		path := a.AgentPath(leaf.kubeconfig + ".kubeconfig")
		if err := kube.WriteKubeconfig(path, a.APIURL, a.AgentPath("server-ca.crt"), a.AgentPath(leaf.base)); err != nil {
			return supervisor, err
		}
	}
	supervisor.Cert, err = kube.ReadPair(a.AgentPath("client-kubelet"))
	return supervisor, err
}

// fetch asks for one certificate. A server that sends a key as well has
// ignored the request and signed a key of its own.
func (a Agent) fetch(ctx context.Context, supervisor kube.Client, base string) error {
	key, keyPEM, err := kube.LoadOrNewKey(a.AgentPath(base + ".key"))
	if err != nil {
		return err
	}
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return err
	}
	var answer []byte
	err = supervisor.Do(ctx, http.MethodPost, a.Route(base+".crt"), request, &answer)
	if kube.Code(err) == http.StatusForbidden {
		return fmt.Errorf("Node password rejected, duplicate hostname or contents of the password file may not match the server's entry: %w", err) //nolint:staticcheck // k3s's words
	}
	if err != nil {
		return err
	}
	certs, err := kube.ParseCerts(answer)
	if err != nil {
		return err
	}
	if sent, err := kube.ParseKey(answer); err == nil {
		if keyPEM, err = kube.EncodeKey(sent); err != nil {
			return err
		}
	}
	return kube.Pair{Cert: kube.EncodeCerts(certs...), Key: keyPEM}.Write(a.AgentPath(base))
}

func (a Agent) nodePassword() (string, error) {
	path := a.Root.Path("/etc/rancher/node/password")
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		data = []byte(token.Random(16) + "\n")
		err = kube.WriteFile(path, data, 0o600)
	}
	return strings.TrimSpace(string(data)), err
}
