// Package token implements k3s's join tokens: their forms, the CA hash, the
// check that a joiner makes, and the passwd file.
package token

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

const prefix = "K10"

var bootstrapShape = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)

// A Token is a parsed join token. It has a password or a bootstrap token.
type Token struct{ Hash, Password, Bootstrap string }

// Parse reads a token in any of its forms.
func Parse(text string) (Token, error) {
	if text == "" {
		return Token{}, errors.New("token must not be empty")
	}
	rest, secure := strings.CutPrefix(text, prefix)
	var t Token
	if hash, credentials, ok := strings.Cut(rest, "::"); secure && ok {
		if len(hash) != 0 && len(hash) != 2*sha256.Size {
			return Token{}, errors.New("invalid token CA hash length")
		}
		t.Hash, rest = hash, credentials
	}
	switch {
	case bootstrapShape.MatchString(rest):
		t.Bootstrap = rest
	case !secure:
		t.Password = rest
	default:
		if _, t.Password, _ = strings.Cut(rest, ":"); t.Password == "" {
			return Token{}, errors.New("invalid token format")
		}
	}
	return t, nil
}

// Normalize returns the password of a server token.
func Normalize(text string) (string, error) {
	t, err := Parse(text)
	if err != nil || t.Password == "" {
		return "", errors.New("failed to normalize server token; must be in format K10<CA-HASH>::<USERNAME>:<PASSWORD> or <PASSWORD>")
	}
	return t.Password, nil
}

// Random returns n random bytes as hex digits.
func Random(n int) string {
	data := make([]byte, n)
	_, _ = rand.Read(data)
	return hex.EncodeToString(data)
}

// Format returns the secure form of a password for a server CA file.
func Format(serverCA []byte, user, password string) string {
	return prefix + HashCA(serverCA) + "::" + user + ":" + password
}

// IsRoot reports whether k3s takes a certificate for a root.
func IsRoot(cert *x509.Certificate) bool {
	return len(cert.AuthorityKeyId) == 0 || bytes.Equal(cert.AuthorityKeyId, cert.SubjectKeyId)
}

// Anchors sorts certificates into roots and intermediates as k3s does.
func Anchors(certs []*x509.Certificate) x509.VerifyOptions {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	for _, cert := range certs {
		if IsRoot(cert) {
			options.Roots.AddCert(cert)
		} else {
			options.Intermediates.AddCert(cert)
		}
	}
	return options
}

// HashCA returns the hash of the root that a bundle's first certificate chains
// to right now, or of the whole file if there is no such chain.
func HashCA(bundle []byte) string {
	if certs, _ := kube.ParseCerts(bundle); len(certs) > 1 {
		if chains, err := certs[0].Verify(Anchors(certs[1:])); err == nil {
			bundle = chains[0][len(chains[0])-1].Raw
		}
	}
	return fmt.Sprintf("%x", sha256.Sum256(bundle))
}

// Connect checks a server against the token's hash, and returns a client that
// trusts the server's bundle and signs in as user. It sends no credentials
// itself, so a wrong password shows only at the first call.
func (t Token) Connect(ctx context.Context, url, user string) (kube.Client, error) {
	c := kube.Client{URL: strings.TrimRight(url, "/")}
	if !strings.HasPrefix(url, "https://") {
		return c, fmt.Errorf("only https:// URLs are supported, invalid scheme: %s", url)
	}
	if err := (kube.Client{URL: c.URL, Insecure: true}).Get(ctx, "/cacerts", &c.Roots); err != nil {
		return c, fmt.Errorf("failed to get CA certs: %w", err)
	}
	if err := c.Get(ctx, "/cacerts", nil); err != nil {
		return c, fmt.Errorf("CA cert validation failed: %w", err)
	}
	if hash := HashCA(c.Roots); t.Hash != "" && t.Hash != hash {
		return c, fmt.Errorf("token CA hash does not match the Cluster CA certificate hash: %s != %s", t.Hash, hash)
	}
	if t.Bootstrap != "" {
		return c.WithToken(t.Bootstrap), nil
	}
	return c.WithPassword(user, t.Password), nil
}
