// Package listener keeps the certificate of the supervisor's port. All servers
// share it through a Secret, and each caches it in tls/dynamic-cert.json.
//
// It is signed anew when it lacks a name, is inside the renewal window, or
// tls/dynamic-cert-regenerate exists at start. A new CA alone changes nothing.
package listener

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// The listener's files in the tls directory.
const (
	CacheFile   = "dynamic-cert.json"
	TriggerFile = "dynamic-cert-regenerate"
)

const (
	namePrefix = "listener.cattle.io/cn-"
	secrets    = "/api/v1/namespaces/kube-system/secrets"
)

type secret struct {
	Metadata struct {
		Name            string            `json:"name"`
		Namespace       string            `json:"namespace"`
		ResourceVersion string            `json:"resourceVersion,omitempty"`
		Annotations     map[string]string `json:"annotations"`
	} `json:"metadata"`
	Type string            `json:"type"`
	Data map[string][]byte `json:"data"`
}

func (s secret) pair() kube.Pair { return kube.Pair{Cert: s.Data["tls.crt"], Key: s.Data["tls.key"]} }

func (s secret) end() time.Time {
	certs, err := kube.ParseCerts(s.pair().Cert)
	if err != nil {
		return time.Time{}
	}
	return certs[0].NotAfter
}

func (s secret) static() bool { return s.Metadata.Annotations["listener.cattle.io/static"] == "true" }

func (s secret) names() (names []string) {
	for key, name := range s.Metadata.Annotations {
		if strings.HasPrefix(key, namePrefix) {
			names = append(names, name)
		}
	}
	return names
}

// A Listener holds one server's copy. Only Certificate is safe for concurrent use.
type Listener struct {
	tree    kube.Tree
	ca      kube.CA // as it was at start
	local   secret
	unsent  bool // signed or loaded here, and not yet offered to the Secret
	checked time.Time
	serving atomic.Pointer[tls.Certificate]
}

// Open loads the cached certificate, and signs another if that is called for.
func Open(tree kube.Tree) (*Listener, error) {
	ca, err := kube.LoadCA(filepath.Join(tree.Dir, kube.ServerCA))
	if err != nil {
		return nil, err
	}
	l := &Listener{tree: tree, ca: ca, checked: time.Now()}
	cached, err := os.ReadFile(filepath.Join(tree.Dir, CacheFile))
	if err == nil {
		err = json.Unmarshal(cached, &l.local)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("reading %s: %w", CacheFile, err)
	}
	names := slices.Concat(l.local.names(), tree.NodeNames(), kube.APINames)
	switch {
	case os.Remove(filepath.Join(tree.Dir, TriggerFile)) == nil:
		return l, l.sign(secret{}, names)
	case l.local.static() || l.serves(l.local, names):
		// A start offers its cache, which wins whatever its issuer. See Merge in
		// rancher/dynamiclistener, factory/gen.go.
		l.unsent = true
		return l, l.adopt(l.local)
	}
	err = l.sign(l.local, names)
	l.unsent = cached != nil // a cache that was deleted is filled from the Secret
	return l, err
}

// Certificate is for [tls.Config.GetCertificate].
func (l *Listener) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return l.serving.Load(), nil
}

// Sync merges the local certificate with the Secret's. The one offered last
// spreads, whichever CA signed it, provided that it has the names of both.
func (l *Listener) Sync(ctx context.Context, api kube.Client) error {
	path := secrets + "/" + l.tree.Program + "-serving"
	var shared secret
	if err := api.Get(ctx, path, &shared); kube.Code(err) == http.StatusNotFound {
		l.local.Metadata.ResourceVersion = ""
		err = api.Do(ctx, http.MethodPost, secrets, l.local, nil)
		l.unsent = l.unsent && err != nil
		return err
	} else if err != nil {
		return err
	}
	if err := l.merge(shared); err != nil {
		return err
	}
	if !bytes.Equal(l.local.pair().Cert, shared.pair().Cert) {
		l.local.Metadata.ResourceVersion = shared.Metadata.ResourceVersion
		if err := api.Do(ctx, http.MethodPut, path, l.local, nil); err != nil {
			return err
		}
	}
	l.unsent = false
	return nil
}

func (l *Listener) merge(shared secret) error {
	names := append(l.local.names(), shared.names()...)
	same := bytes.Equal(l.local.pair().Cert, shared.pair().Cert)
	switch {
	case same && (shared.static() || time.Since(l.checked) < 6*time.Hour):
		return nil
	case same:
		l.checked = time.Now()
		if l.serves(shared, names) {
			return nil
		}
	case shared.static():
		return l.adopt(shared)
	case l.unsent && l.serves(l.local, names):
		return nil
	case l.serves(shared, names):
		return l.adopt(shared)
	// From here on the later one wins even inside the window, which a short
	// lifetime never leaves. Servers would otherwise sign in turn for ever.
	case covers(shared, names) && !shared.end().Before(l.local.end()):
		return l.adopt(shared)
	case covers(l.local, names):
		return nil
	}
	return l.sign(shared, names)
}

func covers(s secret, names []string) bool {
	have := s.names()
	return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(have, name) })
}

// serves reports whether a certificate has all the names and is outside the window.
func (l *Listener) serves(s secret, names []string) bool {
	return time.Until(s.end()) > l.tree.Window && covers(s, names)
}

// sign makes a certificate for names, on the key of base if that has one.
func (l *Listener) sign(base secret, names []string) error {
	keyPEM := base.pair().Key
	key, err := kube.ParseKey(keyPEM)
	if err != nil {
		key, keyPEM = kube.NewKey()
	}
	slices.Sort(names)
	leaf := kube.Leaf{CN: l.tree.Program, O: []string{l.tree.Program}, Names: slices.Compact(names), Usages: kube.ForServer}
	cert, err := l.ca.Sign(leaf, l.tree.Validity, key.Public())
	if err != nil {
		return err
	}
	certs, err := kube.ParseCerts(cert)
	if err != nil {
		return err
	}
	s := secret{Type: "kubernetes.io/tls", Data: map[string][]byte{"tls.crt": cert, "tls.key": keyPEM}}
	s.Metadata.Name, s.Metadata.Namespace = l.tree.Program+"-serving", "kube-system"
	s.Metadata.Annotations = map[string]string{
		"listener.cattle.io/fingerprint": fmt.Sprintf("SHA1=%X", sha1.Sum(certs[0].Raw)),
	}
	for _, name := range leaf.Names {
		s.Metadata.Annotations[annotation(name)] = name
	}
	l.unsent = true
	return l.adopt(s)
}

// annotation returns a valid annotation key for a name.
func annotation(name string) string {
	key := namePrefix + name
	if len(key) < 64 && !strings.ContainsAny(key, ":*") {
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%.56s-%x", strings.NewReplacer(":", "_", "*", "_").Replace(key), sum[:3])
}

func (l *Listener) adopt(s secret) error {
	cert, err := s.pair().TLS()
	if err != nil {
		return fmt.Errorf("loading the listener's certificate: %w", err)
	}
	l.local = s
	l.serving.Store(cert)
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	path := filepath.Join(l.tree.Dir, CacheFile)
	if err := kube.WriteFile(path+".tmp", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}
