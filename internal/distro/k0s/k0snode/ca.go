package k0snode

import (
	"crypto/x509"
	"fmt"
	"slices"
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
	action     caAction
}

// caPlaces lists where the node may have a CA. The first tells the node's cluster.
func (m Machine) caPlaces() []heldCA {
	kubelet := heldCA{path: m.layout.KubeletConfig(), purpose: identity.PurposeServer}
	if m.facts.IsAgent {
		// The workers of older releases have a ca.crt too.
		return []heldCA{kubelet, m.caFile(identity.PurposeServer)}
	}
	var places []heldCA
	for _, purpose := range identity.K0s.Purposes() {
		places = append(places, m.caFile(purpose))
	}
	return append(places, kubelet)
}

func (m Machine) caFile(purpose identity.Purpose) heldCA {
	return heldCA{path: m.layout.PKI(k0s.Spec.CAFiles[purpose].Certificate), purpose: purpose}
}

// readCAs passes over what is absent, such as the etcd CA on kine.
func (m Machine) readCAs() ([]heldCA, error) {
	var held []heldCA
	for _, place := range m.caPlaces() {
		text, err := m.host.ReadIfPresent(place.path)
		if err != nil {
			return nil, err
		}
		if place.path == m.layout.KubeletConfig() {
			place.kubeconfig = text
			text = k0s.KubeconfigCA(text)
		}
		certs, err := pki.ParseCertificates(text)
		if err != nil {
			continue
		}
		place.cert = certs[0]
		held = append(held, place)
	}
	return held, nil
}

// caAction is what sync does about one CA certificate.
type caAction int

const (
	keepCA caAction = iota
	// replaceCertificate is for a CA that was renewed on the same key.
	replaceCertificate
	// replacePair is for a CA whose key may change while the cluster runs.
	replacePair
	// needsOutage is for a CA whose key may not.
	needsOutage
	// refuseOtherCluster is for a CA that the store never had.
	refuseOtherCluster
)

// chooseCAAction compares a certificate on disk with the store's of the same purpose.
// ahead is set if the node has a later generation than this reading of the store.
func chooseCAAction(held *x509.Certificate, purpose identity.Purpose, trust *identity.Trust, ahead bool) caAction {
	bundle, _ := trust.Certificates(purpose)
	wanted := bundle[0]
	if held.Equal(wanted) {
		return keepCA
	}
	if pki.SameKey(held.PublicKey, wanted.PublicKey) {
		if ahead {
			return keepCA
		}
		return replaceCertificate
	}
	if purpose == identity.PurposeRequestHeader {
		// Each controller makes a front-proxy CA of its own, and an import restarts
		// nothing. See Init in k0sproject/k0s, cmd/controller/certificates.go.
		if trust.Generation == 1 {
			return keepCA
		}
		// API servers publish every front-proxy CA that they have had, so one may change alone.
		return replacePair
	}
	// The store numbers the generations of the cluster CA alone.
	mayBeEarlierKey := purpose != identity.PurposeServer || trust.GenerationOf(held) != 0
	if trust.RootGeneration > 1 && mayBeEarlierKey {
		return needsOutage
	}
	return refuseOtherCluster
}

// clockSlack is how far this machine's clock may be behind Terraform's.
const clockSlack = 5 * time.Minute

// isAhead reports whether a node's cluster CA is from a later record than trust.
// All CAs of a generation are written together, so that goes for the others too.
//
// Start dates alone would not tell. k3spki backdates a CA by an hour and k0s by
// five minutes, so a young CA of k0s's starts later than its own renewal.
func isAhead(clusterCA *x509.Certificate, trust *identity.Trust, now time.Time) bool {
	if trust.GenerationOf(clusterCA) != 0 {
		return false
	}
	issuedAt := clusterCA.NotBefore.Add(pki.Backdate)
	afterRecord := !issuedAt.Before(trust.UpdatedAt.Truncate(time.Second))
	inTheFuture := issuedAt.After(now.Add(clockSlack))
	return afterRecord && !inTheFuture
}

// caFindings is how a node's CAs compare with the store's.
type caFindings struct {
	item       report.Item
	diskDigest string
	span       rollout.Span
	// files has the renewed CAs, and nextDigest names them. Both are empty if the node is current.
	files      []host.File
	nextDigest string
	// expired is set if a certificate that files replaces has ended.
	expired bool
	// refusal and otherCluster are as in rollout.Files.
	refusal, otherCluster string
}

func (m Machine) observeCAs(stored *records.Records, now time.Time) (caFindings, error) {
	trust := stored.Trust
	held, err := m.readCAs()
	if err != nil {
		return caFindings{}, err
	}
	if len(held) == 0 {
		found := caFindings{item: m.bootstrapCA(trust)}
		if found.item.Disk != "" && found.item.Lag > 0 {
			found.refusal = "this worker has not joined, and its token has an earlier CA than the store; `k3spki install` gives it the current one"
		}
		return found, nil
	}
	found := caFindings{
		item:       generationItem(identity.KindCA, trust.Generation, trust.GenerationOf(held[0].cert)),
		diskDigest: digestCAs(held),
	}
	ahead := isAhead(held[0].cert, trust, now)
	var outdated []heldCA
	for _, ca := range held {
		ca.action = chooseCAAction(ca.cert, ca.purpose, trust, ahead)
		switch ca.action {
		case keepCA:
		case replaceCertificate, replacePair:
			outdated = append(outdated, ca)
		case needsOutage:
			found.refusal = m.outageAdvice(trust)
		case refuseOtherCluster:
			found.otherCluster = fmt.Sprintf("%s holds a CA that cluster %q never had (%q); check --cluster, or store this cluster with `k3spki import`",
				ca.path, trust.Cluster, ca.cert.Subject)
		}
	}
	allCurrent := len(outdated) == 0 && found.refusal == "" && found.otherCluster == ""
	found.span = placeCAs(held[0].cert, trust, allCurrent)
	if len(outdated) == 0 || found.refusal != "" {
		return found, nil
	}
	found.files, err = m.renewedFiles(outdated, stored)
	// A server restarts once for each digest. Going by the first CA to change lets
	// it restart again for one that an earlier restart left out.
	found.nextDigest = steps.Digest(trust.Bundles[outdated[0].purpose])
	found.expired = slices.ContainsFunc(outdated, func(ca heldCA) bool { return now.After(ca.cert.NotAfter) })
	found.item.Lag = max(1, found.item.Lag)
	return found, err
}

// placeCAs goes by the cluster CA. allCurrent is set if no other CA is out of date.
func placeCAs(clusterCA *x509.Certificate, trust *identity.Trust, allCurrent bool) rollout.Span {
	generation := trust.GenerationOf(clusterCA)
	if generation == trust.Generation && !allCurrent {
		return rollout.Span{}
	}
	const hasSurplus = false // each file has one certificate
	return rollout.NewSpan(generation, trust.RetireBefore, hasSurplus)
}

func (m Machine) renewedFiles(outdated []heldCA, stored *records.Records) ([]host.File, error) {
	var files []host.File
	for _, ca := range outdated {
		if ca.action == replacePair {
			files = append(files, m.caKey(ca.purpose, stored.CA))
		}
		file, err := ca.renewed(stored.Trust)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func digestCAs(held []heldCA) string {
	fingerprints := make([]string, len(held))
	for i, ca := range held {
		fingerprints[i] = pki.Fingerprint(ca.cert)
	}
	return steps.Digest(fingerprints...)
}

func (m Machine) caKey(purpose identity.Purpose, stored *identity.CA) host.File {
	return host.File{Path: m.layout.PKI(k0s.Spec.CAFiles[purpose].Key), Content: stored.Keys[purpose], Mode: k0s.KeyMode}
}

// renewed returns the file with the store's certificate in it.
func (ca heldCA) renewed(trust *identity.Trust) (host.File, error) {
	if ca.kubeconfig == "" {
		return host.File{Path: ca.path, Content: pki.NewSecret(trust.Bundles[ca.purpose]), Mode: 0o644}, nil
	}
	config, err := k0s.WithCA(ca.kubeconfig, trust.Bundle())
	if err != nil {
		return host.File{}, fmt.Errorf("%s: %w", ca.path, err)
	}
	return host.File{Path: ca.path, Content: config, Mode: 0o600}, nil
}

// bootstrapCA describes a worker that has yet to join. Until it does, install
// keeps its CA current.
func (m Machine) bootstrapCA(trust *identity.Trust) report.Item {
	text, _ := m.host.Read(m.layout.BootstrapConfig()) // absent on a controller
	certs, err := pki.ParseCertificates(k0s.KubeconfigCA(text))
	if err != nil {
		return absentItem(identity.KindCA, trust.Generation)
	}
	return generationItem(identity.KindCA, trust.Generation, trust.GenerationOf(certs[0]))
}

func (m Machine) outageAdvice(trust *identity.Trust) string {
	return fmt.Sprintf("generation %d has new CA keys, which a running k0s cannot take, so sync leaves the CAs alone. When you can have the outage: "+
		"stop k0s on every node; move %s away on controllers, and %s and %s wherever a kubelet runs; "+
		"run `k3spki install` on the controllers and start them; then run it with --join on each worker, and reboot that; "+
		"last, sync does what `%s` would, because that ConfigMap keeps the old CAs trusted",
		trust.RootGeneration, m.layout.PKI(""), m.layout.KubeletConfig(), m.kubelet.CertDir, rollout.DeleteAuthentication)
}
