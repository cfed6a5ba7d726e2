package identity

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// SecureToken returns password in K10 form, which is K10<CA hash>::<user>:<password>.
// See parseToken in k3s-io/k3s, pkg/clientaccess/token.go.
func SecureToken(kind Kind, caHash string, password pki.Secret) pki.Secret {
	user := "server"
	if kind == KindAgentToken {
		user = "node"
	}
	return pki.NewSecret("K10" + caHash + "::" + user + ":" + password.Reveal())
}

// TokenPassword returns the password in the text of a token file, which may be
// in K10 form and have white space or a byte order mark around it.
func TokenPassword(file pki.Secret) pki.Secret {
	text := strings.TrimPrefix(file.Reveal(), "\ufeff")
	text = strings.TrimSpace(text)
	_, credentials, hasHash := strings.Cut(text, "::")
	if !hasHash || !strings.HasPrefix(text, "K10") {
		return pki.NewSecret(text)
	}
	_, password, hasUser := strings.Cut(credentials, ":")
	if !hasUser {
		return pki.NewSecret(credentials)
	}
	return pki.NewSecret(password)
}

// MaxPasswordLength is the longest password, in bytes.
const MaxPasswordLength = 512

var bootstrapToken = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)

// ValidatePassword refuses text that k3s would misread as a password. Its
// errors do not quote the text. See parseToken in k3s-io/k3s,
// pkg/clientaccess/token.go, and NormalizeToken and ReadTokenFromFile in pkg/util/token.go.
func ValidatePassword(password pki.Secret) error {
	text := password.Reveal()
	switch {
	case text == "":
		return errors.New("the token is empty, and k3s would invent one of its own; give a password, or none to have one made")
	case len(text) > MaxPasswordLength:
		return fmt.Errorf("the token is longer than %d bytes; use a shorter one", MaxPasswordLength)
	case strings.HasPrefix(text, "K10"):
		return errors.New("the token starts with K10, which k3s reads as the start of a CA hash; " +
			"give only the password, which in a full token follows \"::server:\" or \"::node:\"")
	case bootstrapToken.MatchString(text):
		return errors.New("the token has the shape of a bootstrap token (6 characters, a dot, 16 characters), " +
			"with which a k3s server cannot start; use `openssl rand -hex 32`")
	case hasOuterSpace(text):
		return errors.New("the token starts or ends with white space, which k3s strips in some places only; remove it, for example with trimspace()")
	case !isPrintable(text):
		return errors.New("the token holds a line break, byte order mark or other unprintable character; remove it")
	}
	return nil
}

const randomPasswordBytes = 32

func randomPassword() pki.Secret {
	var random [randomPasswordBytes]byte
	_, _ = rand.Read(random[:]) // it never fails
	return pki.NewSecret(hex.EncodeToString(random[:]))
}
