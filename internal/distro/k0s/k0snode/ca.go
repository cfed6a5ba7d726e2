package k0snode

import (
	"crypto/x509"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// heldCA is one place in which a node has a CA certificate.
type heldCA struct {
	path    string
	purpose identity.Purpose
	cert    *x509.Certificate
	// kubeconfig is the file's text, if it embeds the certificate.
	kubeconfig string
}

// readCAs passes over what is absent, such as the etcd CA on kine. The first is
// the one that tells the node's cluster.
func (m *Machine) readCAs() ([]heldCA, error) {
	places := []heldCA{{path: m.layout.KubeletConfig(), purpose: identity.PurposeServer}}
	for _, purpose := range identity.K0s.Purposes() {
		name := k0s.Spec.CAFiles[purpose].Certificate
		places = append(places, heldCA{path: m.layout.PKI(name), purpose: purpose})
	}
	if m.facts.IsAgent {
		places = places[:2] // before 1.33 a worker has a ca.crt too
	} else {
		places = append(places[1:], places[0])
	}
	var held []heldCA
	for _, place := range places {
		text, err := m.host.ReadIfPresent(place.path)
		if err != nil {
			return nil, err
		}
		if place.path == m.layout.KubeletConfig() {
			place.kubeconfig, text = text, k0s.KubeconfigCA(text)
		}
		if certs, err := pki.ParseCertificates(text); err == nil {
			place.cert = certs[0]
			held = append(held, place)
		}
	}
	return held, nil
}

// observeCAs finds the certificates that were renewed on the same key.
func (m *Machine) observeCAs(files *rollout.Files, stored *records.Records, now time.Time) (report.Item, error) {
	trust := stored.Trust
	held, err := m.readCAs()
	if err != nil || len(held) == 0 {
		return m.bootstrapCA(trust), err
	}
	found := item(identity.KindCA, trust.Generation, trust.GenerationOf(held[0].cert))
	var texts []string
	var renewed []host.File
	expired := false
	for _, ca := range held {
		texts = append(texts, pki.Fingerprint(ca.cert))
		wanted, _ := trust.Certificates(ca.purpose)
		sameKey := pki.SameKey(ca.cert.PublicKey, wanted[0].PublicKey)
		switch known := ca.purpose == identity.PurposeServer && trust.GenerationOf(ca.cert) != 0; {
		case ca.cert.Equal(wanted[0]), sameKey && !known && ca.cert.NotBefore.After(wanted[0].NotBefore):
			continue // the second is newer than this reading of the store
		case sameKey:
		case ca.purpose == identity.PurposeRequestHeader && trust.Generation == 1:
			continue // k0s gives each controller its own, and an import restarts nothing
		case ca.purpose == identity.PurposeRequestHeader:
			// API servers publish every front-proxy CA that they have had, so one may change alone.
			key := k0s.Spec.CAFiles[ca.purpose].Key
			renewed = append(renewed, host.File{Path: m.layout.PKI(key), Content: stored.CA.Keys[ca.purpose], Mode: k0s.KeyMode})
		case trust.RootGeneration > 1 && (known || ca.purpose != identity.PurposeServer):
			files.Refusal = m.outageAdvice(trust)
			continue
		default:
			files.OtherCluster = fmt.Sprintf("%s holds a CA that cluster %q never had (%q); check --cluster, or store this cluster with `k3spki import`", ca.path, trust.Cluster, ca.cert.Subject)
			continue
		}
		file := host.File{Path: ca.path, Content: pki.NewSecret(trust.Bundles[ca.purpose]), Mode: 0o644}
		if ca.kubeconfig != "" {
			file.Mode = 0o600
			if file.Content, err = k0s.WithCA(ca.kubeconfig, trust.Bundle()); err != nil {
				return found, fmt.Errorf("%s: %w", ca.path, err)
			}
		}
		renewed, expired = append(renewed, file), expired || now.After(ca.cert.NotAfter)
	}
	files.Disk.CAs = steps.Digest(texts...)
	if len(renewed) > 0 && files.Refusal == "" {
		m.changes.cas, files.CAs, files.Expired = renewed, steps.Digest(trust.Bundle()), expired
		found.Lag = max(1, found.Lag)
	}
	return found, nil
}

// bootstrapCA describes a worker that has yet to join. Until then its CA is
// install's to keep current.
func (m *Machine) bootstrapCA(trust *identity.Trust) report.Item {
	text, _ := m.host.Read(m.layout.BootstrapConfig()) // absent on a controller
	certs, err := pki.ParseCertificates(k0s.KubeconfigCA(text))
	if err != nil {
		return absent(identity.KindCA, trust.Generation)
	}
	return item(identity.KindCA, trust.Generation, trust.GenerationOf(certs[0]))
}

func (m *Machine) outageAdvice(trust *identity.Trust) string {
	return fmt.Sprintf("generation %d has new CA keys, which a running k0s cannot take, so sync leaves the CAs alone. When you can have the outage: "+
		"stop k0s on every node; move %s away on controllers, and %s and %s/kubelet/pki wherever a kubelet runs; "+
		"run `k3spki install` on the controllers and start them; then run it with --join on each worker, and reboot that",
		trust.RootGeneration, m.layout.PKI(""), m.layout.KubeletConfig(), m.layout.DataDir)
}
