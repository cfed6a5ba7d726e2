package secretsmanager

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// maxChain is more than the number of versions that a secret can have.
const maxChain = 256

// successor returns the request token of the write after parent, which also
// becomes the id of the new version. The first version has no parent, and its
// token comes from the secret's id.
//
// This is how a write is made conditional. Secrets Manager refuses a token that
// was used for another value, so a version has at most one successor. It ignores
// a token that was used for the same value, so a request is safe to repeat.
// See ClientRequestToken in aws/aws-sdk-go-v2, service/secretsmanager/api_op_PutSecretValue.go.
func successor(id string, parent store.Version) store.Version {
	sum := sha256.Sum256([]byte(cmp.Or(string(parent), id)))
	return store.Version(hex.EncodeToString(sum[:]))
}

// descends reports whether version was written on top of ancestor, directly or not.
func descends(id string, version, ancestor store.Version) bool {
	for range maxChain {
		ancestor = successor(id, ancestor)
		if ancestor == version {
			return true
		}
	}
	return false
}
