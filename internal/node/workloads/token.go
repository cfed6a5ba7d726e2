package workloads

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// TokenSecret is a Secret of the type kubernetes.io/service-account-token. Its token
// never expires, and is signed again only once it has been removed.
type TokenSecret struct {
	Metadata Metadata
	Data     struct{ Token []byte }
}

// BreaksSecret reports whether a key that the step drops signed the Secret's token.
func (l Loss) BreaksSecret(secret TokenSecret) bool {
	if secret.Metadata.excused() {
		return false
	}
	token, ok := parseToken(strings.TrimSpace(string(secret.Data.Token)))
	return ok && slices.ContainsFunc(l.keys, token.isSignedBy)
}

// token is a JWT.
type token struct {
	header struct{ Kid, Alg string }
	// signed is the text that the signature covers.
	signed    string
	signature []byte
}

func parseToken(text string) (token, bool) {
	parts := strings.Split(text, ".")
	if len(parts) != 3 {
		return token{}, false
	}
	parsed := token{signed: parts[0] + "." + parts[1]}
	header, err := base64.RawURLEncoding.DecodeString(parts[0])
	if err != nil {
		return token{}, false
	}
	if err := json.Unmarshal(header, &parsed.header); err != nil {
		return token{}, false
	}
	parsed.signature, err = base64.RawURLEncoding.DecodeString(parts[2])
	return parsed, err == nil
}

// hashes has the algorithms with which Kubernetes signs.
var hashes = map[string]crypto.Hash{
	"RS256": crypto.SHA256,
	"ES256": crypto.SHA256,
	"ES384": crypto.SHA384,
	"ES512": crypto.SHA512,
}

// isSignedBy goes by the key id, and by the signature of a token too old to have one.
func (t token) isSignedBy(key crypto.PublicKey) bool {
	if t.header.Kid != "" {
		id, _ := pki.KeyID(key) // a key that was parsed can be encoded
		return id == t.header.Kid
	}
	algorithm, known := hashes[t.header.Alg]
	if !known {
		return false
	}
	hash := algorithm.New()
	hash.Write([]byte(t.signed))
	digest := hash.Sum(nil)
	switch key := key.(type) {
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, algorithm, digest, t.signature) == nil
	case *ecdsa.PublicKey:
		half := len(t.signature) / 2
		r := new(big.Int).SetBytes(t.signature[:half])
		s := new(big.Int).SetBytes(t.signature[half:])
		return ecdsa.Verify(key, digest, r, s)
	}
	return false
}
