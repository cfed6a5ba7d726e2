package syncer

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/served"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Server is a Machine whose service can be asked what it serves.
type Server interface {
	Serving() (Serving, error)
}

// Serving is what a node's configuration says that its service should show.
type Serving struct {
	// Configured need not list the files of the node's leaves, nor their CAs.
	served.Configured

	Listeners []Listener
	// SigningKey and TrustedKeys are the files of the service keys. They are empty
	// on a node that runs no API server.
	SigningKey, TrustedKeys string
	// Etcd is nil unless the node has an etcd member, or is meant to have one.
	Etcd *Member
	// Front is the address that must complete a handshake for the node to be healthy.
	Front string
}

// Listener is a port that serves TLS.
type Listener struct {
	// Name is as in "the kubelet".
	Name    string
	Part    served.Part
	Address string
	// Certificate is its file, and CA is the file whose first certificate signs it.
	Certificate, CA string
	// Client has a certificate for a listener that insists on one.
	Client kube.Access
	// Optional is set if the node may rightly have nothing at Address.
	Optional bool
}

// Member is a node's own etcd member.
type Member struct {
	Listener

	// Joined is false until the member has data.
	Joined bool
	// NameFile has the member's name, where the distribution keeps that in a file.
	NameFile string
}

// serving completes what a Machine says. It is zero for one that is no Server.
func (s *Syncer) serving(machine Machine, facts Facts) (Serving, error) {
	server, ok := machine.(Server)
	if !ok {
		return Serving{}, nil
	}
	serving, err := server.Serving()
	if err != nil {
		return Serving{}, err
	}
	if serving.Etcd != nil && serving.Etcd.Joined {
		serving.Listeners = append(serving.Listeners, serving.Etcd.Listener)
	}
	serving.OurFiles = append(serving.OurFiles, serving.SigningKey, serving.TrustedKeys)
	for _, leaf := range facts.Leaves {
		for _, certificate := range []string{leaf.Path, leaf.CA} {
			key := strings.TrimSuffix(certificate, ".crt") + ".key"
			serving.OurFiles = append(serving.OurFiles, certificate, key)
		}
	}
	// The files for an external etcd are ours where the host has a role in that cluster too.
	if etcd, err := state.LoadEtcdProfile(s.Host); err == nil && etcd.Installed() {
		dir := etcd.DataDir
		if dir == "" {
			dir = specs.Of(etcd.Distribution).DataDir
		}
		serving.OurFiles = append(serving.OurFiles, dir+"/")
	}
	return serving, nil
}

// ForeignArguments names the service's arguments that bring certificates or keys of the user's.
func (s *Syncer) ForeignArguments() ([]served.Finding, error) {
	machine, err := s.Open()
	if err != nil {
		return nil, err
	}
	serving, err := s.serving(machine, machine.Facts())
	return serving.Findings(), err
}

// certificatesIn gives nil for a file that is missing or damaged, which is reported with the leaves.
func certificatesIn(h host.Host, name string) []*x509.Certificate {
	text, _ := h.Read(leaves.Locate(h, name))
	certs, _ := pki.ParseCertificates(strings.TrimPrefix(text, "\ufeff"))
	return certs
}

func readPair(h host.Host, access kube.Access) (tls.Certificate, error) {
	certificate, err := h.Read(leaves.Locate(h, access.Certificate))
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := h.Read(leaves.Locate(h, access.Key))
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair([]byte(certificate), []byte(key))
}

// shows returns the certificate that the listener serves, whoever issued it.
func (l Listener) shows(ctx context.Context, h host.Host) (*x509.Certificate, error) {
	var pair tls.Certificate
	if l.Client.Certificate != "" {
		pair, _ = readPair(h, l.Client) // without it the listener only logs a complaint
	}
	return leaves.Handshake(ctx, l.Address, pair)
}
