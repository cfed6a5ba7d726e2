package identity

import (
	"cmp"
	"errors"
	"net/url"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Lifetimes of a kubeconfig's certificate. They are short, because it cannot be revoked.
const (
	DefaultCredentialValidity = time.Hour
	MinCredentialValidity     = time.Minute
	MaxCredentialValidity     = 30 * pki.Day
)

// What a CredentialRequest gets by default.
const (
	DefaultServer = "https://127.0.0.1:6443"
	AdminUser     = "k3spki-admin"
	AdminGroup    = "system:masters"
)

// CredentialRequest asks for short-lived access to a cluster's API server.
type CredentialRequest struct {
	// Server is the API server's URL. It is never contacted.
	Server   string
	User     string
	Groups   []string
	Validity time.Duration
	// IncludeRetired has the client accept a server that is still under a retired root.
	IncludeRetired bool
}

// Credential is all that a Kubernetes client needs.
type Credential struct {
	Cluster, Server, User string
	// ServerCA and Certificate are PEM. Each works on both sides of a rotation.
	ServerCA, Certificate string
	Key                   pki.Secret
	ExpiresAt             time.Time
}

// WithDefaults fills what is not set. A request that names neither user nor
// groups is an administrator's; a named user gets only the groups named.
func (q CredentialRequest) WithDefaults() CredentialRequest {
	if q.User == "" && q.Groups == nil {
		q.Groups = []string{AdminGroup}
	}
	q.Server = cmp.Or(q.Server, DefaultServer)
	q.User = cmp.Or(q.User, AdminUser)
	q.Validity = cmp.Or(q.Validity, DefaultCredentialValidity)
	return q
}

// ValidateServer refuses what is not an API server's URL. It does not quote the
// text, which may hold a password.
func ValidateServer(text string) error {
	unusable := errors.New("the server must be an https URL with no user or query, such as https://k8s.example.com:6443")
	server, err := url.Parse(text)
	if err != nil {
		return unusable
	}
	isHTTPS := server.Scheme == "https" && server.Hostname() != ""
	hasExtras := server.User != nil || server.RawQuery != "" || server.Fragment != ""
	if !isHTTPS || hasExtras {
		return unusable
	}
	return nil
}

// Validate returns a *RefusalError for a request that no cluster could answer.
func (q CredentialRequest) Validate() error {
	if err := ValidateServer(q.Server); err != nil {
		return refuseBecause("server", "Unusable server URL", err)
	}
	switch {
	case q.Validity < MinCredentialValidity || q.Validity > MaxCredentialValidity:
		return Refuse("validity", "Unusable validity",
			"A kubeconfig lasts from 1m to 30d, since Kubernetes cannot revoke it. For longer, use a k3spki_certificate.")
	case len(q.Groups) > MaxOrganizations:
		return Refuse("groups", "Too many groups", "A certificate takes at most %d groups, not %d.", MaxOrganizations, len(q.Groups))
	}
	if err := checkEach("user", ValidateSubjectPart, q.User); err != nil {
		return err
	}
	return checkEach("groups", ValidateSubjectPart, q.Groups...)
}

// Credential answers q with a new key. Nothing of it is stored.
func (c *CA) Credential(q CredentialRequest, now time.Time) (Credential, error) {
	if err := q.Validate(); err != nil {
		return Credential{}, err
	}
	if !c.Distribution.Shape().Kubernetes {
		return Credential{}, Refuse("cluster", "Not a Kubernetes cluster",
			"Cluster %q is a standalone %s, which takes no kubeconfig. Name the Kubernetes cluster.", c.Cluster, c.Distribution)
	}
	key, keyPEM, err := pki.NewKey(pki.ECDSAP256)
	if err != nil {
		return Credential{}, err
	}
	leaf := Leaf{CommonName: q.User, Organizations: q.Groups, Usages: []Usage{UsageClient}, Validity: q.Validity}
	chain, err := c.Issue(PurposeClient, leaf, key.Public(), now)
	if err != nil {
		return Credential{}, err
	}
	serverCA := c.Bundle()
	if q.IncludeRetired {
		serverCA = c.WithRetired().Bundle()
	}
	return Credential{
		Cluster:     c.Cluster,
		Server:      q.Server,
		User:        q.User,
		ServerCA:    serverCA,
		Certificate: pki.EncodeCertificates(chain...),
		Key:         keyPEM,
		ExpiresAt:   chain[0].NotAfter,
	}, nil
}
